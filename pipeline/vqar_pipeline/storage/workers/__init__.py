"""Where a long stage's shards are computed: in this process, on each GPU, or on a Ray cluster."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from vqar_pipeline.storage.writing import atomic

Executor = Literal["local", "gpus", "ray"]
Advance = Callable[[int], None]
# Of the worker's model, a shard's items, the file to write and `advance`.
Work = Callable[[Any, Sequence[Any], Path, Advance], None]


class Workers:
    """Each loads its model once. This one is this process; a `Pool`'s work must be picklable."""

    def __init__(self, load_model: Callable[[], Any] = lambda: None) -> None:
        self._load_model = load_model

    @cached_property
    def _model(self) -> Any:
        return self._load_model()

    def call(self, function: Callable[[Any], Any]) -> Any:
        """`function(model)`, in any one of them."""
        return function(self._model)

    def write(self, work: Work, shards: dict[Path, Sequence[Any]], advance: Advance) -> None:
        """The files appear in order, each when it is whole."""
        for path, items in shards.items():
            with atomic(path) as partial:
                work(self._model, items, partial, advance)


@contextmanager
def start_workers(executor: Executor, load_model: Callable[[], Any]) -> Iterator[Workers]:
    from vqar_pipeline.storage.workers import on_gpus, on_ray
    from vqar_pipeline.storage.workers.pool import Pool

    with ExitStack() as stack:
        cluster = stack.enter_context(on_ray.running_cluster()) if executor == "ray" else None
        if cluster is None and executor != "local":
            cluster = on_gpus.this_machine()
        yield (
            stack.enter_context(closing(Pool(cluster, load_model)))
            if cluster
            else Workers(load_model)
        )
