"""`entailments/<model>/`: what an entailment model has read, so that no pair is read twice."""

from collections.abc import Sequence
from functools import cached_property

import pyarrow as pa

from vqar_pipeline.core.files import fingerprint
from vqar_pipeline.core.pretrained import identity
from vqar_pipeline.language.entailment import Entailment, Pair
from vqar_pipeline.storage.stamp import Stamp, read_table, write_table
from vqar_pipeline.workspace import Workspace

SCHEMA = pa.schema({"premise": pa.string(), "hypothesis": pa.string(), "probability": pa.float64()})
# A kill loses at most these, which take two cores a quarter of a minute.
PAIRS_TO_A_FILE = 512


class StoredEntailment(Entailment):
    def __init__(self, name: str, workspace: Workspace) -> None:
        super().__init__(name)
        self.folder = workspace.entailments(fingerprint([name, identity(name)]))

    @cached_property
    def _known(self) -> dict[Pair, float]:
        rows = (
            row for path in self.folder.glob("*.parquet") for row in read_table(path).to_pylist()
        )
        return {(row["premise"], row["hypothesis"]): row["probability"] for row in rows}

    def probabilities(self, pairs: Sequence[Pair]) -> list[float]:
        new = sorted({*pairs} - self._known.keys(), key=lambda pair: (len("".join(pair)), pair))
        for start in range(0, len(new), PAIRS_TO_A_FILE):
            chunk = new[start : start + PAIRS_TO_A_FILE]
            found = super().probabilities(chunk)
            table = pa.table([*map(list, zip(*chunk, strict=True)), found], schema=SCHEMA)
            stamp = Stamp(settings={"model": self.name})
            write_table(self.folder / f"{fingerprint(chunk)}.parquet", table, stamp)
            self._known.update(zip(chunk, found, strict=True))
        return [self._known[pair] for pair in pairs]
