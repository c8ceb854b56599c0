"""Writes the stored workspace of the current format: `python -m tests.stored.make /example`.

Run it once for each new format, with the release that writes it, and never change an older one.
Stamps hold absolute paths, so the scratch folder's name ends up in the files.
"""

import json
import shutil
import signal
import sys
from contextlib import suppress
from pathlib import Path

from tests import toy
from tests.toy import evaluate_run
from vqar_pipeline.errors import VqarError
from vqar_pipeline.stages.split import SplitConfig, carve
from vqar_pipeline.storage.stamp import FORMAT
from vqar_trainer.methods import recast
from vqar_trainer.runs.resolve import resolve
from vqar_trainer.training.train import train
from vqar_trainer.training.updater import Updater

scratch, stored = Path(sys.argv[1]), Path(__file__).with_name(f"format-{FORMAT}")
bert = toy.tiny_bert(scratch / "bert")
workspace = toy.build(scratch, bert, images=24)
carve(workspace, SplitConfig(share=0.25))
small = {"architecture": {"width": 8}, "steps": 300, "learning_rate": 0.02, "log_every": 100}
for model in ("mmt-small", "updn"):
    train(workspace, model, resolve(workspace, "robust", toy.options(bert, model, **small)))
    evaluate_run(workspace, model, "dev")

methods = {"adversarial": {"hidden": 4}}
config = resolve(workspace, "robust", toy.options(bert, methods=methods, **small | {"steps": 6}))
update = Updater.update


def update_and_stop(self, passes):
    if passes[0].number == 2:
        signal.raise_signal(signal.SIGTERM)
    return update(self, passes)


Updater.update = update_and_stop
with suppress(VqarError):
    train(workspace, "unfinished", config)
# The curves' files are named after the machine.
shutil.copytree(workspace.root, stored, ignore=shutil.ignore_patterns("tensorboard", ".lock"))
recast.recast = lambda question, draw: question  # its rules are no part of the format
train(workspace, "unfinished", config)
losses = json.loads((workspace.run("unfinished") / "metrics.json").read_text())
(stored / "losses-when-finished.json").write_text(json.dumps(losses["training"], indent=1))
