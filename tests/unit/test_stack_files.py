"""Stack files as people save and type them."""

import json

import pytest

from benchmarks.fleets import write_fleet

CLEAN = """\
config:
  kubernetes:context: management
  gpufleet:gcpClusters:
    train:
      project: acme-ml
      region: us-central1
      kubernetesVersion: v1.36.8
      deletionProtection: false
      machineDefaults: {image: capi-ubuntu-2404-v1-36-8}
      pools:
        l4:
          gpu: {type: l4, count: 2}
          zones: [us-central1-a]
          provisioning: spot
"""
POOL = CLEAN[CLEAN.index("          gpu:") :]


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(command, content, *flags):
        (tmp_path / "Pulumi.dev.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return cli(command, "--stack", "dev", *flags)

    return run


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        ("\ufeff" + CLEAN).encode("utf-16-be"),
        CLEAN.replace("\n", "\r\n"),
        f"--- # née\n{CLEAN}  aws:region: {{secure: abc}}\n...\n",
        f"{CLEAN}---\n",
        CLEAN.replace("l4, count: 2", 'L4, count: "2"').replace("spot", "Spot").replace(": v1.36", ": 1.36"),
        CLEAN.replace("false", "no") + "          labels:\n          taints:\n",
        CLEAN.replace("gpufleet:gcpClusters", "gcpClusters"),
        "x-pool: &pool {provisioning: spot, zones: [elsewhere], gpu: {type: l4, count: 2}}\n"
        + CLEAN.replace(POOL, "          zones: [us-central1-a]\n          <<: [*pool]\n"),
    ],
)
def test_these_mean_the_same_as_the_clean_file(run, content):
    clean = run("render", CLEAN)
    assert "g2-standard-24" in clean.out
    assert run("render", content) == clean


def test_project_config_lies_beneath_the_stacks(run, tmp_path):
    project = "name: gpufleet\nconfig:\n  kubernetes:context: shared\n"
    project += "  gcpTemplates:\n    value:\n      t: {gpu: {type: l5}, edition: 2}\n"
    (tmp_path / "Pulumi.yaml").write_text(project)
    code, out, _ = run("check", CLEAN.replace("  kubernetes:context: management\n", ""))
    assert code == 1 and out.startswith("Pulumi.yaml:6:23: error: gcpTemplates.t.gpu.type") and "1 error," in out
    assert run("check", CLEAN + "  gpufleet:gcpTemplates: {}\n").code == 0


@pytest.mark.parametrize(
    ("content", "code", "expected"),
    [
        (CLEAN.replace("v1.36.8", "1.30"), 1, ":7:26: error: gcpClusters.train.kubernetesVersion: expected text"),
        (
            CLEAN.replace("count: 2", "count: 3"),
            1,
            ":12:34: error: gcpClusters.train.pools.l4.gpu.count: 3 x nvidia-l4",
        ),
        (
            CLEAN.replace("machineDefaults", "machine_defaults"),
            1,
            ":9:7: error: gcpClusters.train.machine_defaults: keys are camelCase",
        ),
        (CLEAN.replace("provisioning", "provisoning"), 1, "did you mean provisioning?"),
        (CLEAN.replace("spot", "spott"), 1, "did you mean spot?"),
        (CLEAN.replace("acme-ml", "{secure: abc}"), 1, "under gpufleet:credentials"),
        (CLEAN.replace("config:\n", "Config:\n"), 1, "settings go under `config`"),
        (
            CLEAN + "          replicas: 010\n",
            0,
            ":15:21: warning: gcpClusters.train.pools.l4.replicas: YAML reads a leading zero",
        ),
        (CLEAN + '          "\\e[2J": 1\n', 1, "\\x1b[2J: unknown key"),
        (CLEAN + "          zones: []\n", 2, ":15:11: error: duplicate key 'zones', first on line 13"),
        (CLEAN.replace("      project", "\tproject"), 2, ":5:1: error: YAML does not allow a tab"),
        (CLEAN.replace("      region", "\tregion").encode("utf-16"), 2, "YAML does not allow a tab"),
        (f"{CLEAN}---\n{CLEAN}", 2, "second YAML document"),
        (CLEAN.replace("acme", "acmé").encode("latin-1"), 2, "save it as UTF-8"),
        (CLEAN.replace("region: ", "region:\xa0"), 2, "no-break space"),
        ("- a\n", 2, "a stack file is a map"),
        ("config: " + "[" * 500 + "]" * 500, 2, "nested more than 64"),
        ("a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)), 2, "500,000 values"),
        ("#" * (8 * 2**20 + 1), 2, "larger than 8 MiB"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_these_get_a_message_that_names_the_cause(run, content, code, expected):
    ran = run("check", content)
    assert ran.code == code and expected in ran.out + ran.err
    assert ran.out.count(": error: ") <= 1


@pytest.mark.parametrize(
    "entry",
    [
        "{username: a, password: 31415926}",
        "{username: a, password: x,31415926}",
        "{username: a, password: *31415926}",
        '{username: a, password: "31415926}',
        "{username: a, password: [31415926]}",
        "x31415926",
    ],
)
def test_a_badly_written_password_is_never_repeated(run, entry):
    ran = run("check", f"{CLEAN}  gpufleet:credentials:\n    prism: {entry}\n", "--json")
    assert ran.code and "31415926" not in ran.out + ran.err


def test_pulumis_own_json_can_be_piped_in(cli):
    entries = {
        "gpufleet:gcpTemplates": {
            "value": "{}",
            "objectValue": {"t": {"gpu": {"type": "l4", "count": 3}}},
        },
        "gpufleet:credentials": {"secret": True},
    }
    code, out, _ = cli("check", "-", "--json", stdin=json.dumps(entries).encode())
    (problem,) = json.loads(out)["problems"]
    assert (code, problem["severity"], problem["rule"], problem["path"]) == (
        1,
        "error",
        "gpu-count",
        "gcpTemplates.t.gpu.count",
    )
    assert cli("check", "-", stdin=CLEAN.encode()).code == 2


def test_a_stack_too_large_for_pulumi_to_start_gets_a_warning(cli, tmp_path):
    assert "no problems" in cli("check", write_fleet(tmp_path / "large.yaml", 100)).out
    assert "128 KiB" in cli("check", write_fleet(tmp_path / "larger.yaml", 140)).out
