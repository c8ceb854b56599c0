"""From what a user names to a system. Each kind is imported only when it is needed."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from vqar_pipeline.artifacts.split import Split
from vqar_pipeline.core.config import import_object
from vqar_pipeline.errors import MissingError, VqarError, abridged
from vqar_pipeline.storage.workers import Executor
from vqar_pipeline.workspace import Workspace
from vqar_trainer.runs.run import Run
from vqar_trainer.systems.base import System, Trained
from vqar_trainer.systems.function import Function
from vqar_trainer.systems.options import SystemOptions
from vqar_trainer.systems.pictures import Model, PictureSystem
from vqar_trainer.systems.results_file import ResultsFile

# A name as the command takes it, a function of a picture and a question, or a ready object.
Named = str | Path | Callable[..., str] | Run | Model | System
Found = Run | Path | Model | System  # a path is a results file


def find_systems(
    workspace: Workspace, named: Sequence[Named], options: SystemOptions | None = None
) -> list[Found]:
    """Each is checked as far as it can be without loading it."""
    options = options or SystemOptions()
    names = [str(each) if isinstance(each, Path) else each for each in named]
    names = [each for place, each in enumerate(names) if each not in names[:place]]
    own = [_adapted(workspace, _own(workspace, each), options) for each in names]
    others = [str(name) for name, found in zip(names, own, strict=True) if found is None]
    served = _served([name for name in others if "://" not in name], options)
    models = {name: _model(workspace, name, name in served, options) for name in others}
    taken = {
        key for each in (*own, *models.values()) for key in getattr(each, "processor_keys", ())
    }
    if unused := options.processor.keys() - taken:
        known = f" They have: {abridged(sorted(taken), 40)}." if taken else ""
        raise VqarError(f"No local model's processor has a setting {min(unused)}.{known}")
    return [found or models[str(name)] for name, found in zip(names, own, strict=True)]


def open_systems(
    split: Split,
    named: Sequence[Named] = (),
    files: Sequence[Path] = (),
    columns: Mapping[str, str] = {},
    executor: Executor = "local",
    ask_again: bool = False,
    subset: bool = False,
) -> list[System]:
    """For options other than the defaults, pass the names through `find_systems` first."""
    # First, so that a wrong one is found quickly.
    results = [ResultsFile(path, split, columns, subset) for path in files]

    def opened(found: Found) -> System:
        if isinstance(found, Run):
            from vqar_trainer.systems.region_model import RunSystem

            return RunSystem(found, split)
        if isinstance(found, Path):
            return ResultsFile(found, split, columns, subset)
        if isinstance(found, Model) and isinstance(found, Trained):
            from vqar_trainer.systems.adapter_run import AdaptedSystem

            return AdaptedSystem(found, split, executor, ask_again)
        if isinstance(found, Model):
            return PictureSystem(found, split, executor, ask_again)
        return found

    return [*map(opened, find_systems(split.workspace, named)), *results]


def _own(workspace: Workspace, named: Any) -> Found | None:
    """None for the name of a pretrained or served model."""
    if not isinstance(named, str):
        return named if isinstance(named, Run | Model | System) else Function(named)
    path = Path(named)
    if named in workspace.runs():
        return Run(workspace, named)
    if "://" in named:
        return None
    if (path / "run.json").is_file():
        return Run.at(path)
    return path if path.is_file() else None


def _adapted(workspace: Workspace, found: Found | None, options: SystemOptions) -> Found | None:
    if not (isinstance(found, Run) and found.is_adapter):
        return found
    from vqar_trainer.systems.adapter_run import AdaptedModel

    return AdaptedModel(found, options, workspace)


def _served(names: list[str], options: SystemOptions) -> list[str]:
    """Of several names, the server gets those that it lists. The rest are loaded here."""
    if not options.server:
        return []
    if len(names) < 2:
        return names
    from vqar_trainer.systems.server import Server

    listed = Server("", options.server, options).load().models()
    not_here = [name for name in names if not Path(name).is_dir()]
    return [name for name in names if name in listed] or not_here or names


def _model(workspace: Workspace, name: str, is_served: bool, options: SystemOptions) -> Model:
    if is_served or "://" in name:
        from vqar_trainer.systems.server import Server

        if is_served:
            return Server(name, str(options.server), options)
        model, _, address = name.rpartition("@http")
        if not model:
            raise VqarError("Name the served model, and give its address with --server.")
        return Server(model, f"http{address}", options, f"{model} (served)")
    if not Path(name).is_dir():
        if ":" in name and "/" not in name and "\\" not in name:
            return Function(import_object(name, "function"), name)
        if name.count("/") != 1 or name.startswith(("/", ".", "~")):
            runs = f" Its runs are {abridged(workspace.runs(), 10)}." if workspace.runs() else ""
            raise MissingError(
                f"{workspace.root} has no run named {name}, and there is no such folder.{runs} "
                "`vqar train` makes a run, a hub id is OWNER/NAME, and a served model needs "
                "--server."
            )
    from vqar_trainer.systems.hub import HubModel

    return HubModel(name, options, workspace)
