import sys
from pathlib import Path

import typer

from sandbox import demo, handle, server, tools
from sandbox.node import disk
from sandbox.steps import SandboxError

app = typer.Typer(help="A local management cluster and simulated clouds.", add_completion=False, no_args_is_help=True)
app.command("demo", help="Start the sandbox, and run `pulumi up` on the dev stack.")(demo.up)
app.command("demo-down", help="Destroy the dev stack, and stop the sandbox.")(demo.down)
app.command(hidden=True)(server.serve)


@app.command()
def install() -> None:
    """Install every program that the end-to-end tests need."""
    for tool in tools.FOR_TESTS:
        tool.install()


@app.command()
def install_long() -> None:
    """Install those, and the programs that only `make e2e-long` needs."""
    install()
    tools.PROBLEM_DETECTOR.install()


@app.command()
def install_node() -> None:
    """Make the disk of the guest that `make node-test` boots, and build what it runs."""
    tools.PROBLEM_DETECTOR.install()
    disk.install()


@app.command()
def vms(project: str = demo.PROJECT) -> None:
    """List the simulated VMs."""
    demo.print_vms(_running(), project)


@app.command()
def stock(gpu: str, count: int, project: str = demo.PROJECT) -> None:
    """Set how many of a GPU, such as nvidia-l4, the simulated cloud has in all."""
    _running().project(project, stock={gpu: count})


@app.command()
def prism() -> None:
    """Serve a simulated Prism Central until Ctrl-C, and write a stack file that points at it."""
    from sandbox.prism.showroom import serve_until_interrupted

    serve_until_interrupted(Path(".sandbox-prism"))


@app.command()
def stop() -> None:
    """Stop the sandbox, and with it everything that was created in it."""
    if sandbox := handle.find(demo.FOLDER):
        sandbox.stop()


def _running() -> handle.Sandbox:
    if sandbox := handle.find(demo.FOLDER):
        return sandbox
    raise SandboxError("the sandbox is not running; start it with `make demo`")


try:
    app(prog_name="python -m sandbox")
except SandboxError as error:
    sys.exit(f"error: {error}")
