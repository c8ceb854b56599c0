"""Run in processes of their own by `test_processes`: train and evaluate the runs in a JSON file."""

import json
import os
import signal
import sys
from pathlib import Path

from tests.toy import evaluate_run
from vqar_pipeline.workspace import Workspace
from vqar_trainer.runs.resolve import resolve
from vqar_trainer.training.train import train
from vqar_trainer.training.updater import Updater

job = json.loads(Path(sys.argv[1]).read_text())
update = Updater.update


def update_or_die(self, passes):
    if passes[0].number == job.get("die_at"):
        os.kill(os.getpid(), signal.SIGKILL)
    return update(self, passes)


Updater.update = update_or_die
workspace = Workspace(job["workspace"])
for name, (recipe, settings) in job["runs"].items():
    train(workspace, name, resolve(workspace, recipe, settings))
    evaluate_run(workspace, name, job["split"])
