"""How likely a small language model finds each of some sentences."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from vqar_pipeline.core.pretrained import hub_options, loading

DEFAULT_CHOOSER = "HuggingFaceTB/SmolLM2-135M-Instruct"

WITHOUT_IT = 'Check the name and the connection. --chooser "" does without one.'


class Fluency:
    """Loads its model on first use. In float32, so that a batch's other rows decide nothing."""

    def __init__(self, name: str = DEFAULT_CHOOSER) -> None:
        self.name = name

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        import torch
        from transformers import AutoModelForCausalLM, AutoTokenizer

        from vqar_pipeline.core.device import announce, best_device, own_random_state

        source, where = hub_options(self.name)
        announce("Choosing among readings", device := best_device())
        with own_random_state(), loading(f"the language model {self.name}", WITHOUT_IT):
            model = AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32, **where)
            return model.to(device), AutoTokenizer.from_pretrained(source, **where)

    def log_likelihoods(self, texts: Sequence[str]) -> list[float]:
        """Of all but each text's first token."""
        import torch

        from vqar_pipeline.core.device import map_equal_lengths

        if not texts:
            return []
        model, tokenizer = self._loaded

        def score(batch: dict[str, torch.Tensor]) -> torch.Tensor:
            tokens = batch["input_ids"]
            logits = model(input_ids=tokens[:, :-1], use_cache=False).logits
            return logits.log_softmax(-1).gather(2, tokens[:, 1:, None]).sum((1, 2))

        rows = [{"input_ids": tokens} for tokens in tokenizer(list(texts))["input_ids"]]
        return map_equal_lengths(score, rows, model.device)
