"""Installs gpufleet outside the checkout."""

import os
import subprocess
import sys
import sysconfig
import venv

# As it was before the tests closed the network: building a wheel installs its build backend.
OUTSIDE = dict(os.environ)


def new_environment(folder, requirement):
    """Has gpufleet of its own, and borrows its dependencies from this one to save a download."""
    venv.create(folder)
    python = folder / "bin/python"
    pip = [sys.executable, "-m", "pip", "--python", python, "install", "-q", "--no-deps", requirement]
    subprocess.run(pip, check=True, env=OUTSIDE)
    (next(folder.glob("lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return folder
