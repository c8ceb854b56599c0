"""A transformers model or a peft adapter, from the hub or a folder."""

import json
from pathlib import Path
from typing import Any

import psutil
import torch
import transformers
from transformers import AutoConfig, AutoModelForImageTextToText, AutoProcessor
from transformers.utils import find_adapter_config_file

from vqar_pipeline.core.device import (
    MAX_WORKERS,
    announce,
    best_device,
    best_dtype,
    own_random_state,
    precision_of,
)
from vqar_pipeline.core.files import file_digest, fingerprint, read_json
from vqar_pipeline.core.limits import GB
from vqar_pipeline.core.memory import USE_THE_CPU, OutOfMemoryError, memory_advice
from vqar_pipeline.core.pretrained import at_revision, hub_options, identity, loading, revision
from vqar_pipeline.errors import VqarError, abridged
from vqar_pipeline.workspace import Workspace
from vqar_trainer.systems.hub.base import Loaded
from vqar_trainer.systems.hub.blip import Blip
from vqar_trainer.systems.hub.cpu_kernels import speed_up
from vqar_trainer.systems.hub.generator import Generator
from vqar_trainer.systems.hub.vilt import Vilt
from vqar_trainer.systems.hub.visual_tokens import TokenStore
from vqar_trainer.systems.options import SystemOptions

QUESTION_ANSWERING: dict[str, type[Loaded]] = {
    "BlipForQuestionAnswering": Blip,
    "ViltForQuestionAnswering": Vilt,
}


class HubModel:
    """Checked from its small files, before any weights are downloaded."""

    is_remote = False

    def __init__(
        self, name: str, options: SystemOptions, workspace: Workspace | None = None
    ) -> None:
        """In a `workspace`, it uses the visual tokens that training has stored."""
        self.name, self.options, self.workspace = name, options, workspace
        with loading(name):
            self.adapter, base = _adapter_and_base(name)
            commit = revision(base)
            self.source = at_revision(base, commit) if commit else _absolute(base)
            config = self._config()
            self.architecture = next(iter(config.architectures or ()), "")
            self.kind = self._kind(config)
            self.is_encoder_decoder = getattr(
                config.get_text_config(), "is_encoder_decoder", False
            ) or getattr(config, "is_encoder_decoder", False)
            processor = self._processor({})
        if not (pictures := getattr(processor, "image_processor", None)):
            raise VqarError(f"{name} has no processor for images. Save one beside its weights.")
        self.processor_keys = {*pictures.to_dict(), *pictures.valid_kwargs.__annotations__}
        chosen = {k: v for k, v in options.processor.items() if k in self.processor_keys}
        self.settings = self.kind.settings_for(name, config, processor, options)._replace(
            processor=chosen
        )
        device = best_device(options.device)
        self.precision = precision_of(best_dtype(device, options.precision))
        self.at_once = min(torch.get_num_threads(), MAX_WORKERS) if device.type == "cpu" else 1
        self.identity: dict[str, Any] | None = {
            "weights": identity(base),
            **({"revision": commit} if commit else {}),
            **({"adapter": _version(self.adapter)} if self.adapter else {}),
            "prompt": self.settings.prompt,
            "max_new_tokens": self.settings.max_new_tokens,
            "processor": chosen,
            "precision": self.precision,
        }

    def load(self, merged: bool = False) -> Loaded:
        device, dtype = best_device(self.options.device), getattr(torch, self.precision)
        advice = "Close other programs, or serve the model elsewhere and give --server."
        with own_random_state(), loading(self.name), memory_advice(f"loading {self.name}", advice):
            self._require_memory(device, dtype, advice)
            model, report = self._from(
                self._class(), self.source, dtype=dtype, device_map=device, output_loading_info=True
            )
            if report["missing_keys"]:  # they would be filled in at random
                raise ValueError(f"it lacks {abridged(sorted(report['missing_keys']), 2)}")
            if self.adapter:
                model = _with_adapter(model, self.adapter, merged)
            if not merged and (tower := _tower(model)):
                speed_up(tower)
            loaded = self.kind(
                model.eval(), self._processor(self.settings.processor), self.settings
            )
        if isinstance(loaded, Generator) and self.workspace and not self._adapts_pictures(model):
            loaded.store = TokenStore(self.workspace, self._tokens_identity(loaded))
        announce(f"{self.name} answers", device, self.precision)
        return loaded

    def _tokens_identity(self, loaded: Generator) -> dict[str, Any]:
        own = ("weights", "revision", "precision")
        return {key: value for key, value in (self.identity or {}).items() if key in own} | {
            "processor": json.loads(loaded.processor.image_processor.to_json_string()),
            "options": self.settings.processor,
            "prefix": loaded.probes[0][: loaded.picture_ends or 0],
        }

    def _adapts_pictures(self, model: Any) -> bool:
        """Another tool's adapter may change the tower or the embeddings too."""
        if not self.adapter:
            return False
        layers = {*model.get_decoder().modules()} - {*model.get_input_embeddings().modules()}
        wrapped = (each for each in model.modules() if type(each).__module__.startswith("peft."))
        return any(each not in layers for each in wrapped)

    def _from(self, kind: Any, name: str, **options: Any) -> Any:
        source, where = hub_options(name)
        trust = self.options.trust_remote_code
        return kind.from_pretrained(source, trust_remote_code=trust, **where, **options)

    def _config(self) -> Any:
        source, where = hub_options(self.source)
        values, _ = transformers.PreTrainedConfig.get_config_dict(source, **where)
        is_known = values.get("model_type") in transformers.CONFIG_MAPPING
        if "auto_map" in values and not (is_known or self.options.trust_remote_code):
            raise VqarError(
                f"{self.name} needs the code in its repository. Read that code, and add "
                "--trust-remote-code to run it."
            )
        return self._from(AutoConfig, self.source)

    def _kind(self, config: Any) -> type[Loaded]:
        if self.architecture in QUESTION_ANSWERING:
            return QUESTION_ANSWERING[self.architecture]
        own_code = "AutoModelForImageTextToText" in getattr(config, "auto_map", {})
        if own_code or type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
            return Generator
        raise VqarError(
            f"{self.name} is a {self.architecture or config.model_type}, which cannot answer "
            "questions about images. Give an image-text-to-text model, or BLIP or ViLT for VQA."
        )

    def _class(self) -> Any:
        if self.kind is Generator:
            return AutoModelForImageTextToText
        return getattr(transformers, self.architecture)

    def _processor(self, settings: dict[str, Any]) -> Any:
        """An adapter may have been trained with a template or a size of its own."""
        names = ("processor_config.json", "preprocessor_config.json")
        source, where = hub_options(self.adapter or "")
        own = self.adapter and any(transformers.utils.has_file(source, n, **where) for n in names)
        return self._from(AutoProcessor, str(self.adapter if own else self.source), **settings)

    def _require_memory(self, device: torch.device, dtype: torch.dtype, advice: str) -> None:
        config, kind = self._config(), self._class()
        if getattr(config, "quantization_config", None):
            return
        with torch.device("meta"):
            trust = self.options.trust_remote_code
            is_auto = self.kind is Generator
            empty = kind.from_config(config, trust_remote_code=trust) if is_auto else kind(config)
        needed = empty.num_parameters() * dtype.itemsize
        if device.type == "cuda":
            torch.cuda.empty_cache()
            free, advice = torch.cuda.mem_get_info(device.index)[0], f"{advice} {USE_THE_CPU}"
        else:
            free = psutil.virtual_memory().available
        if needed > free:
            halve = "--precision bfloat16 halves that. " * (dtype == torch.float32)
            raise OutOfMemoryError(
                f"{self.name} takes {needed / GB:,.1f} GB in {self.precision}, and the "
                f"{device.type.upper()} has {free / GB:,.1f} GB free. {halve}{advice}"
            )


def _tower(model: Any) -> Any:
    """None for ViLT, whose words and patches share their layers."""
    own = getattr(model.config, "vision_config", None)
    parts = (each for each in model.modules() if isinstance(each, transformers.PreTrainedModel))
    return next((each for each in parts if each.config is own), None)


def _absolute(name: str) -> str:
    """Workers may start in another folder."""
    return str(Path(name).resolve()) if Path(name).exists() else name


def _version(adapter: str) -> str:
    """A run's folder holds more than its adapter, and goes on changing."""
    if not Path(adapter).exists():
        return adapter
    own = [path for path in sorted(Path(adapter).iterdir()) if path.is_file()]
    is_run = (Path(adapter) / "run.json").exists()
    return fingerprint([file_digest(p) for p in own if not is_run or p.name.startswith("adapter_")])


def _adapter_and_base(name: str) -> tuple[str | None, str]:
    source, where = hub_options(name)
    if not (found := find_adapter_config_file(source, **where)):
        return None, name
    config = read_json(Path(found))
    if not (base := config.get("base_model_name_or_path")):
        raise VqarError(f"{found} names no `base_model_name_or_path`. Add the model's name to it.")
    own = _absolute(name) if Path(name).exists() else at_revision(name, Path(found).parent.name)
    return own, at_revision(base, config.get("revision"))


def _with_adapter(model: Any, adapter: str, merged: bool) -> Any:
    """Its layers go into the model itself. Merging them would round them away in bfloat16."""
    from peft import PeftModel

    from vqar_trainer.systems.hub.lora_layers import fuse

    source, where = hub_options(adapter)
    adapted = PeftModel.from_pretrained(model, source, strict_adapter_check="error", **where)
    if adapted.active_peft_config.is_prompt_learning:
        raise VqarError(
            f"{adapter} is a learned prompt. vqar takes adapters of weights, like LoRA."
        )
    if merged:
        return adapted.merge_and_unload(safe_merge=True)
    fuse(adapted)
    return adapted.get_base_model()
