"""The benchmarks run with no data and no downloads, and notice a disagreement. Nothing is timed."""

import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

from benchmarks.harness import Case, Check, run


def test_benchmarks_need_no_data_and_no_models(tmp_path):
    names = ["self-critical"]
    options = ["--json", "--no-downloads", "--data", str(tmp_path / "absent"), "--share", "0"]
    done = subprocess.run(
        [sys.executable, "-m", "benchmarks", *names, *options],
        cwd=Path(__file__).parents[1],
        env=os.environ | {"HF_HOME": str(tmp_path)},
        stdout=subprocess.PIPE,
        check=True,
    )
    results = [json.loads(line) for line in done.stdout.splitlines()]
    assert [result["name"] for result in results] == names
    for result in results:
        (case,) = result["cases"]
        assert result["ratio"] == case["rates"]["vqar"] / case["rates"]["baseline"]
        assert result["agree"] and case["checks"] and not result["real_data"]


class Constant:
    def __init__(self, value):
        self.value = value

    def turn(self, number):
        return 1

    def result(self):
        return self.value


def test_a_disagreement_fails_the_benchmark():
    contenders = {"vqar": partial(Constant, 3), "baseline": partial(Constant, 4)}
    case = Case("sums", "sums", contenders, lambda a, b: {"gap": Check(abs(a - b), most=0.5)})
    assert not run("adding", 2, [case])["agree"]
