"""The paper's network from transformers' own BERT layers, given the weights of a vqar `mmt`."""

from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn
from transformers import BertConfig
from transformers.models.bert.modeling_bert import BertEmbeddings, BertEncoder

from vqar_trainer.data.inputs import Inputs
from vqar_trainer.models.layers import BERT_NAMES


class StockMmt(nn.Module):
    def __init__(self, ours: Any, attention: str) -> None:
        super().__init__()
        self.embeddings = BertEmbeddings(BertConfig(vocab_size=ours.text.words.num_embeddings))
        self.embeddings.word_embeddings = deepcopy(ours.text.words)
        self.embeddings.LayerNorm = deepcopy(ours.text.norm)
        self.embeddings.token_type_embeddings.weight.data.zero_()
        positions = ours.text.positions.data
        self.embeddings.position_embeddings.weight.data[: len(positions)] = positions
        self.text = _encoder(ours.text.layers, attention)
        self.joint = _encoder(ours.joint_layers, attention)
        self.appearance, self.location = deepcopy(ours.appearance), deepcopy(ours.location)
        self.text_pooler, self.image_pooler = deepcopy((ours.text_pooler, ours.image_pooler))
        self.classifier, self.dropout = deepcopy(ours.classifier), nn.Dropout(0.1)

    def question(self, inputs: Inputs) -> Tensor:
        return self.text(self.embeddings(inputs.tokens), _additive(inputs.token_mask))[0]

    def regions(self, inputs: Inputs) -> Tensor:
        features = torch.cat([inputs.features.mean(1, keepdim=True), inputs.features], 1)
        whole = inputs.boxes.new_tensor([0, 0, 1, 1, 1]).expand(len(features), 1, 5)
        boxes = torch.cat([whole, inputs.boxes], 1)
        return self.dropout(self.appearance(features) + self.location(boxes))

    def answer(self, question: Tensor, mask: Tensor, regions: Tensor) -> Tensor:
        mask = torch.cat([mask, mask.new_ones(regions.shape[:2])], 1)
        states = self.joint(torch.cat([question, regions], 1), _additive(mask))[0]
        joint = self.text_pooler(states[:, 0]) * self.image_pooler(states[:, question.shape[1]])
        return self.classifier(self.dropout(joint)).float()


def _encoder(layers: Any, attention: str) -> Any:
    encoder = BertEncoder(BertConfig(num_hidden_layers=len(layers), attn_implementation=attention))
    for source, layer in zip(layers, encoder.layer, strict=True):
        for ours, theirs in BERT_NAMES.items():
            layer.get_submodule(theirs).load_state_dict(source.get_submodule(ours).state_dict())
    return encoder


def _additive(mask: Tensor) -> Tensor:
    return ~mask[:, None, None] * -10_000.0
