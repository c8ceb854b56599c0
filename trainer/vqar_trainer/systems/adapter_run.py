"""A run that holds an adapter, as a system."""

from collections.abc import Sequence
from typing import Any

from vqar_pipeline.artifacts.split import Split
from vqar_pipeline.core.config import parse
from vqar_pipeline.storage.workers import Executor
from vqar_pipeline.workspace import Workspace
from vqar_trainer.runs.run import Run
from vqar_trainer.systems.base import Ask
from vqar_trainer.systems.hub import HubModel
from vqar_trainer.systems.options import SystemOptions
from vqar_trainer.systems.pictures import PictureSystem
from vqar_trainer.systems.provenance import describe_run


class AdaptedModel(HubModel):
    """It is asked as it was trained, unless the options say otherwise."""

    def __init__(self, run: Run, options: SystemOptions, workspace: Workspace) -> None:
        run.verify()
        trained = run.finished_config().architecture
        own = {
            "prompt": options.prompt or trained["prompt"],
            "processor": trained["processor"] | options.processor,
        }
        asking = parse(SystemOptions, options.plain() | own, str(run.record))
        super().__init__(str(run.path), asking, workspace)
        self.name, self.run = run.name, run


class AdaptedSystem(PictureSystem):
    def __init__(self, model: Any, split: Split, executor: Executor, again: bool) -> None:
        super().__init__(model, split, executor, again)
        self.run = model.run

    def describe(self, asks: Sequence[Ask]) -> dict[str, Any]:
        return super().describe(asks) | describe_run(self.run, self.split, asks, None)
