"""What a reader of a run's scores must know of how it was trained."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from vqar_pipeline.artifacts.features import FeatureStore
from vqar_pipeline.artifacts.images import shared_images
from vqar_pipeline.artifacts.split import Split
from vqar_trainer.runs.run import Run
from vqar_trainer.systems.base import Ask


def describe_run(
    run: Run, split: Split, asks: Sequence[Ask], store: FeatureStore | None
) -> dict[str, Any]:
    config, chosen = run.finished_config(), run.stamp().summary["checkpoint"]
    image_ids = [ask.image_id for ask in asks]
    table = pa.table(
        {"image_id": pa.array(image_ids, pa.string()), "question": [a.question for a in asks]}
    )
    # By picture and wording, since separate files may reuse ids.
    asked, known = split.images.identified(table, store), run.trained_on()
    shared, seen = shared_images(known, asked), 0
    if shared:
        known = known.filter(pc.is_in(known["question"], asked["question"].unique()))
        trained = {(r["image_id"], r["digest"], r["question"]) for r in known.to_pylist()}
        for row in asked.to_pylist():
            alike = shared.get((row["image_id"], row["digest"]), ())
            seen += any((*image, row["question"]) in trained for image in alike)
    return {
        "run": run.name,
        **({"blind": True} if config.blind else {}),
        "checkpoint": f"{chosen['chosen_by']} (step {chosen['step']})",
        "chosen_on_this_split": config.dev_split == split.name and config.select != "last",
        "trained_on": seen,
        "images_trained_on": len(shared),
    }
