"""Terms that several methods share. Each gives a value for each row, or for each of its tokens."""

import torch.nn.functional as F
from torch import Tensor


def answer_loss(logits: Tensor, targets: Tensor) -> Tensor:
    return F.binary_cross_entropy_with_logits(logits, targets, reduction="none").sum(-1)


def kl(logits: Tensor, other: Tensor) -> Tensor:
    """KL(softmax logits || softmax other), with gradients through both."""
    log_p = logits.log_softmax(-1)
    return (log_p.exp() * (log_p - other.log_softmax(-1))).sum(-1)


def symmetric_kl(logits: Tensor, other: Tensor) -> Tensor:
    log_p, log_q = logits.log_softmax(-1), other.log_softmax(-1)
    return ((log_p.exp() - log_q.exp()) * (log_p - log_q)).sum(-1)


def norms(values: Tensor) -> Tensor:
    """Each row's Frobenius norm, shaped (batch, 1, 1)."""
    return values.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)
