"""`make chaos`: runs a range of seeded sequences, keeps each result, and sums up all that have been kept."""

import collections
import json
import tempfile
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import typer

from sandbox import handle
from tests.chaos.sequence import run_sequence
from tests.e2e.harness import Stack

RESULTS = handle.ROOT / ".chaos"


def main(seeds: str = typer.Argument("1-50", help="Such as 7, or 1-10."), jobs: int = 3):
    first, _, last = seeds.partition("-")
    RESULTS.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        sandbox = handle.start(Path(scratch) / "sandbox", outlive_caller=False)
        try:
            with ThreadPoolExecutor(jobs) as threads:
                list(threads.map(lambda seed: run(sandbox, seed), range(int(first), int(last or first) + 1)))
        finally:
            sandbox.stop()
    results = [json.loads(path.read_text()) for path in RESULTS.glob("*.json")]
    failed = sorted(each["seed"] for each in results if "failure" in each)
    print(f"{len(results) - len(failed)} of the {len(results)} kept results pass; failed seeds: {failed or 'none'}")
    steps = [step for each in results for step in each.get("story", [])]
    for key in dict.fromkeys(key for step in steps for key in step):
        print(f"{key}: {dict(collections.Counter(step[key] for step in steps if key in step))}")
    raise typer.Exit(1 if failed else 0)


def run(sandbox, seed):
    started, result = time.monotonic(), {"seed": seed}
    stack = Stack(sandbox, Path(tempfile.mkdtemp(dir=sandbox.folder)))
    try:
        result["story"] = run_sequence(stack, seed)
    except Exception:
        result |= {"failure": traceback.format_exc(), "output": stack.transcript[::2]}
    result["seconds"] = round(time.monotonic() - started)
    (RESULTS / f"{seed}.json").write_text(json.dumps(result, indent=2))
    print(f"seed {seed}: {'FAILED' if 'failure' in result else 'passed'} in {result['seconds']} s", flush=True)


typer.run(main)
