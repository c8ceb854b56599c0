"""One split of a workspace, with all that has been made of it."""

from vqar_pipeline.artifacts.features import FeatureStore
from vqar_pipeline.artifacts.freshness import Freshness
from vqar_pipeline.artifacts.images import SplitImages
from vqar_pipeline.core.progress import log
from vqar_pipeline.errors import MissingError, StaleError
from vqar_pipeline.storage.stamp import Stamp
from vqar_pipeline.workspace import Workspace


class Split:
    """It remembers what it has checked, so open a new one after running a stage."""

    def __init__(self, workspace: Workspace, name: str) -> None:
        self.workspace, self.name, self._freshness = workspace, name, Freshness(workspace)

    def require(self, *kinds: str) -> dict[str, str]:
        """The fingerprints of these artifacts. Raises if one is missing or stale."""
        return self._freshness.require(f"{kind}/{self.name}" for kind in kinds)

    def available(self, kind: str) -> dict[str, str]:
        """As `require`, but empty for an artifact that cannot be used."""
        try:
            return self.require(kind)
        except StaleError as error:
            log(str(error))
        except MissingError:
            pass
        return {}

    def stamp(self, kind: str = "questions") -> Stamp:
        return self._freshness.stamp(f"{kind}/{self.name}")

    @property
    def images(self) -> SplitImages:
        return self._freshness.images(self.name)

    @property
    def store(self) -> FeatureStore:
        return self._freshness.store_of(self.name)
