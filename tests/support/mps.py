"""NVIDIA's Multi-Process Service, for the processes that a test or a benchmark starts."""

import contextlib
import shutil
import subprocess
import tempfile

import pytest

CONTROL = shutil.which("nvidia-cuda-mps-control")


@contextlib.contextmanager
def service(**environment):
    """Does nothing on a machine that lacks it."""
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as folder:
        folders = {f"CUDA_MPS_{kind}_DIRECTORY": folder for kind in ("PIPE", "LOG")}
        for name, value in (folders | environment).items():
            patch.setenv(name, str(value))
        if CONTROL:
            subprocess.run([CONTROL, "-d"], check=True)
        try:
            yield
        finally:
            if CONTROL:
                subprocess.run([CONTROL], input=b"quit\n", check=True)
