"""Tries each pivot before its work, and keeps account of those that are skipped."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Literal, NamedTuple

from huggingface_hub.errors import RepositoryNotFoundError

from vqar_pipeline.core.progress import log
from vqar_pipeline.errors import VqarError, abridged, caused_by
from vqar_pipeline.language.pivots import LanguageTagError, Pivot
from vqar_pipeline.language.round_trip import RoundTrip
from vqar_pipeline.storage.workers import Workers

if TYPE_CHECKING:
    from vqar_pipeline.language.translator import Translator

Load = Callable[[str], "Translator"]

# So many failed downloads in a row mean that the hub is out of reach.
MAX_FAILED_DOWNLOADS = 3


class Fault(NamedTuple):
    """A value, since an exception may lose its type on the way back from a worker."""

    kind: Literal["nonsense", "tag", "no such model", "download"]
    message: str


class PivotCheck:
    def __init__(self, workers: Workers, beams: int, samples: list[str], named: bool) -> None:
        """Pivots that the user `named` must load and take their tags. A set's may be skipped."""
        self._ask = lambda pivot: workers.call(partial(_fault, pivot, beams, samples))
        self._named, self._failed_downloads = named, 0
        self.skipped: dict[str, str] = {}
        self.unloaded: dict[str, str] = {}  # those of them that may load another time

    def passes(self, pivot: Pivot) -> bool:
        if self._failed_downloads >= MAX_FAILED_DOWNLOADS:
            self.skipped[pivot.name] = self.unloaded[pivot.name] = "not tried"
            return False
        fault: Fault | None = self._ask(pivot)
        self._failed_downloads += 1
        if not fault or fault.kind != "download":
            self._failed_downloads = 0
        if not fault:
            return True
        if self._named and fault.kind != "nonsense":
            raise VqarError(fault.message)
        self.skipped[pivot.name] = fault.message.splitlines()[0].rstrip(".")
        log(f"Skipping the pivot {pivot.name}: {self.skipped[pivot.name]}.")
        if fault.kind in ("no such model", "download"):
            self.unloaded[pivot.name] = fault.message
        if self._failed_downloads == MAX_FAILED_DOWNLOADS:
            log(f"{MAX_FAILED_DOWNLOADS} pivots in a row did not load, so no more are tried.")
        return False

    def none_passed(self) -> VqarError:
        advice = next(iter(self.unloaded.values()), "Give other --pivots.")
        return VqarError(f"Every pivot failed its check ({abridged(self.skipped)}). {advice}")


def _fault(pivot: Pivot, beams: int, samples: list[str], load: Load) -> Fault | None:
    try:
        round_trip = RoundTrip(pivot, load, beams)
    except VqarError as error:
        unknown = caused_by(error, RepositoryNotFoundError)
        return Fault("no such model" if unknown else "download", str(error))
    try:
        found = round_trip.fault(samples)
    except LanguageTagError as error:
        return Fault("tag", str(error))
    return Fault("nonsense", found) if found else None
