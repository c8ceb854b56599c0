"""How sure a natural-language-inference model is that one text follows from another."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from vqar_pipeline.core.memory import memory_advice
from vqar_pipeline.core.pretrained import hub_options, loading
from vqar_pipeline.errors import VqarError

DEFAULT_ENTAILMENT = "facebook/bart-large-mnli"
WITHOUT_IT = 'Check the name and the connection. --entailment "" sifts by word rules alone.'
Pair = tuple[str, str]  # a premise, and what may follow from it


class Entailment:
    """Loads its model on first use."""

    def __init__(self, name: str = DEFAULT_ENTAILMENT) -> None:
        self.name = name

    @cached_property
    def _loaded(self) -> tuple[Any, Any, int]:
        from transformers import AutoModelForSequenceClassification, AutoTokenizer

        from vqar_pipeline.core import device

        source, where = hub_options(self.name)
        dtype = device.best_dtype(place := device.best_device())
        device.announce("Reading candidates for their meaning", place, device.precision_of(dtype))
        with device.own_random_state(), loading(f"the entailment model {self.name}", WITHOUT_IT):
            model = AutoModelForSequenceClassification.from_pretrained(source, dtype=dtype, **where)
            tokenizer = AutoTokenizer.from_pretrained(source, **where)
        labels = {label.lower(): number for number, label in model.config.id2label.items()}
        if "entailment" not in labels:
            raise VqarError(f"{self.name} has no label `entailment`. Give a model trained on NLI.")
        model.config.use_cache = False
        return model.to(place), tokenizer, labels["entailment"]

    @memory_advice("reading candidates", WITHOUT_IT)
    def probabilities(self, pairs: Sequence[Pair]) -> list[float]:
        from vqar_pipeline.core.device import map_equal_lengths

        if not pairs:
            return []
        model, tokenizer, label = self._loaded
        # In a question, "</s>" is text.
        encoded = tokenizer(
            *map(list, zip(*pairs, strict=True)), truncation=True, split_special_tokens=True
        )
        rows = [{key: each[row] for key, each in encoded.items()} for row in range(len(pairs))]
        return map_equal_lengths(
            lambda batch: model(**batch).logits.float().softmax(-1)[:, label], rows, model.device
        )

    def both_ways(self, pairs: Sequence[Pair], least: float) -> list[bool]:
        """The way back is read only where the way there holds."""
        there = self.probabilities(pairs)
        holding = [pair for pair, chance in zip(pairs, there, strict=True) if chance >= least]
        back = dict(zip(holding, self.probabilities([(b, a) for a, b in holding]), strict=True))
        return [back.get(pair, -1) >= least for pair in pairs]
