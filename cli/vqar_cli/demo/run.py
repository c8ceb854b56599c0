"""`vqar demo`: a plan like any other, on data made on the spot."""

from pathlib import Path
from typing import Any

from vqar_cli.audit import audit
from vqar_cli.demo.collages import write_demo_split
from vqar_cli.plans.plan import parse_plan
from vqar_cli.plans.run import run_plan
from vqar_pipeline.core.progress import log
from vqar_pipeline.errors import VqarError
from vqar_pipeline.workspace import Workspace

AUDITED = "HuggingFaceTB/SmolVLM-256M-Instruct"
TRAINING = {"epochs": 8, "batch_size": 48}


def run_demo(workspace: Workspace, quick: bool = False, force: bool = False) -> dict[str, Any]:
    # A folder of its own, so that its splits and runs never meet the user's.
    root = workspace.root / ("demo-quick" if quick else "demo")
    if workspace.features != workspace.root / "features":
        raise VqarError("The demo keeps its own features. Leave out --features.")
    images = {"train": 12, "dev": 4} if quick else {"train": 400, "dev": 60}
    log(f"The demo's workspace is {root}. Its models take 1 GB, downloaded on first use.")
    plan = {
        "splits": {
            split: write_demo_split(root / "data", split, count, rephrased=split == "dev")
            for split, count in images.items()
        },
        "features": {"detector": "facebook/detr-resnet-50", "regions": 12, "image_size": 320},
        "paraphrase": {},
        "rephrase": {},
        "similar": {},
        "overlap": {},
        "training": {"model": "mmt-small"} | ({"steps": 4} if quick else TRAINING),
        # Without the picture there is little to learn.
        "runs": [{"recipe": "blind", "epochs": 2}, "baseline", "robust"],
        "evaluate": ["dev"],
        "masked": True,
    }
    outcome = run_plan(Workspace(root), parse_plan(plan, "The demo", Path()), force)
    audited = audit(
        AUDITED,
        split="dev",
        limit=2 if quick else 18,
        workspace=root,
        force=force,
        processor={"do_image_splitting": False},  # one tile of a picture, in place of 17
    )
    return outcome | {"audits": {str(audited.page): audited.comparison}}
