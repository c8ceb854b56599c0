"""`make gpu`, with a Python that only keeps track of which faiss is installed."""

import shutil
import subprocess
from pathlib import Path

import pytest

PYTHON = """#!/bin/sh
cd "$(dirname "$0")/.."
case "$*" in
    *{failing}*) {failure} ;;
    *uninstall*) : > faiss ;;
    *install*) for last; do :; done; echo "$last" > faiss ;;
esac
"""


@pytest.mark.skipif(not shutil.which("make"), reason="make is not installed")
@pytest.mark.parametrize(
    ("failing", "failure", "left"),
    [
        ("nothing", "exit 1", "faiss-gpu"),
        ("download*faiss-gpu", "exit 1", "faiss-cpu"),
        ("' install '*faiss-gpu", "exit 1", "faiss-cpu"),
        ("' install '*faiss-gpu", "kill $PPID", "faiss-cpu"),
        ("import", "exit 1", "faiss-cpu"),
    ],
)
def test_there_is_always_a_faiss(tmp_path, failing, failure, left):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/python").write_text(PYTHON.format(failing=failing, failure=failure))
    (tmp_path / "bin/python").chmod(0o755)
    (tmp_path / "faiss").write_text("faiss-cpu\n")
    command = ["make", "gpu", f"VENV={tmp_path}", f"--old-file={tmp_path}/installed"]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True)
    assert (tmp_path / "faiss").read_text().strip() == left
    assert (done.returncode == 0) == (tmp_path / "gpu").exists() == (left == "faiss-gpu")
