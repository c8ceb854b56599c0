"""`vqar export --format merged`: a run's adapter folded into a plain transformers folder."""

import shutil
import tempfile
from pathlib import Path
from typing import Any

from vqar_pipeline.errors import VqarError
from vqar_pipeline.storage.writing import naming_full_disk, refuse_to_overwrite
from vqar_trainer.systems.hub import HubModel


def export_merged(model: Any, out: Path, force: bool = False) -> dict[str, Any]:
    if not (isinstance(model, HubModel) and model.adapter):
        raise VqarError(
            "--format merged takes an adapter, or a run that trained a pretrained model."
        )
    if (
        out.is_file()
        or (out / "adapter_config.json").exists()
        or out.resolve() == Path(model.source)
    ):
        raise VqarError(f"{out} is a file, the adapter or its model. Give --out another folder.")
    refuse_to_overwrite(out.glob("*"), force)
    loaded = model.load(merged=True)
    out.mkdir(parents=True, exist_ok=True)
    with naming_full_disk(out), tempfile.TemporaryDirectory(".partial", ".", out) as scratch:
        loaded.model.save_pretrained(scratch)
        loaded.processor.save_pretrained(scratch)
        for earlier in out.glob("model*.safetensors*"):  # which may be cut into other files
            earlier.unlink()
        for path in Path(scratch).iterdir():
            shutil.move(path, out / path.name)
    return {"precision": model.precision, "prompt": model.settings.prompt}
