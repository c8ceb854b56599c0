"""Where a long stage's shards are computed: in this process, on each GPU, or on a Ray cluster."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Protocol

from vqar_pipeline.writing import atomic

Executor = Literal["local", "gpus", "ray"]
Advance = Callable[[int], None]
# Of the worker's tool, a shard's items, the file to write and `advance`.
Work = Callable[[Any, Sequence[Any], Path, Advance], None]


class Workers(Protocol):
    """Each makes its tool, such as a detector, once. What they are given must be picklable."""

    def ask(self, question: Callable[[Any], Any]) -> Any:
        """`question(tool)`, from any one of them."""

    def write(self, work: Work, shards: dict[Path, Sequence[Any]], advance: Advance) -> None:
        """The files appear in order, each when it is whole."""


class ThisProcess:
    def __init__(self, make_tool: Callable[[], Any] = lambda: None) -> None:
        self._make_tool = make_tool

    @cached_property
    def _tool(self) -> Any:
        return self._make_tool()

    def ask(self, question: Callable[[Any], Any]) -> Any:
        return question(self._tool)

    def write(self, work: Work, shards: dict[Path, Sequence[Any]], advance: Advance) -> None:
        for path, items in shards.items():
            with atomic(path) as partial:
                work(self._tool, items, partial, advance)


@contextmanager
def hire(executor: Executor, make_tool: Callable[[], Any]) -> Iterator[Workers]:
    from vqar_pipeline.workers import on_gpus, on_ray
    from vqar_pipeline.workers.pool import Pool

    with ExitStack() as stack:
        site = stack.enter_context(on_ray.cluster()) if executor == "ray" else None
        if site is None and executor != "local":
            site = on_gpus.this_machine()
        yield (
            stack.enter_context(closing(Pool(site, make_tool))) if site else ThisProcess(make_tool)
        )
