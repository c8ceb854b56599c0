"""Each loss from its formula: float64, one row at a time, sharing no code with the methods."""

import torch


def bce(logits, targets):
    p = 1 / (1 + torch.exp(-logits))
    return -(targets * torch.log(p) + (1 - targets) * torch.log(1 - p)).sum() / len(logits)


def kl(logits, other):
    total = 0
    for a, b in zip(logits, other, strict=True):
        p, q = a.exp() / a.exp().sum(), b.exp() / b.exp().sum()
        total = total + (p * torch.log(p / q)).sum()
    return total / len(logits)


def kl_lv(z, eps, mask, groups, wordings, floor_share):
    clean = torch.stack([z[i][mask[i]].mean(0) for i in range(len(z))])
    perturbed = torch.stack([(z[i] + eps[i])[mask[i]].mean(0) for i in range(len(z))])
    floor = floor_share * clean.var(0, correction=0) + 1e-8

    def gaussian(members):
        variance = torch.maximum(members.var(0, correction=0), floor)
        return torch.distributions.Normal(members.mean(0), variance.sqrt())

    total = 0
    for group in set(groups):
        rows = [i for i, own in enumerate(groups) if own == group]
        if len({wordings[i] for i in rows}) >= 2:
            both = gaussian(torch.cat([clean[rows], perturbed[rows]]))
            total = total + torch.distributions.kl_divergence(both, gaussian(clean[rows])).mean()
    return total / len(set(groups))


def contrastive(vectors, questions, targets, tops, temperature=0.5, own_weight=20):
    unit = [vector / vector.norm() for vector in vectors]
    losses = []
    for i in range(len(unit)):
        positives, negatives = {}, []
        for j in set(range(len(unit))) - {i}:
            if questions[j] == questions[i]:
                positives[j] = own_weight
            elif tops[j] == tops[i]:
                positives[j] = 1
            elif not ((targets[i] > 0) & (targets[j] > 0)).any():
                negatives.append(j)
        if positives:
            odds = {j: torch.exp(unit[i] @ unit[j] / temperature) for j in [*positives, *negatives]}
            terms = [w * torch.log(odds[j] / sum(odds.values())) for j, w in positives.items()]
            losses.append(-sum(terms) / sum(positives.values()))
    return sum(losses) / len(losses)


def self_critical(logits, features, targets, cues, vectors, rivals, hinge, authors=False):
    """One backward pass for each row and answer."""
    influence = critic = 0
    for row in range(len(logits)):

        def s(answer, row=row):
            return torch.autograd.grad(logits[row, answer], features, create_graph=True)[0][
                row
            ].sum(-1)

        inside = [i for i, cue in enumerate(cues[row]) if cue]
        outside = [j for j, cue in enumerate(cues[row]) if not cue]
        if not inside:
            continue
        gt = int(targets[row].argmax())
        right = s(gt)
        violation = {
            i: sum(torch.clamp(right[j] - right[i], min=0) for j in outside) for i in inside
        }
        best = min(inside, key=lambda i: (violation[i].item(), -right[i].item()))
        offending = sum(right[j] > right[best] for j in outside)
        influence = influence + violation[best] / (max(offending, 1) if authors else 1)
        above = [
            a
            for a in range(logits.shape[1])
            if targets[row, a] == 0 and logits[row, a] > logits[row, gt]
        ]
        for a in sorted(above, key=lambda a: -logits[row, a].item())[:rivals]:
            gap = s(a)[best] - right[best]
            distance = 1 - torch.cosine_similarity(vectors[a], vectors[gt], dim=0)
            if authors:
                chances = logits[row].detach().sigmoid()
                distance = distance * (chances[a] - chances[gt]) / min(len(above), rivals)
            critic = critic + distance * (gap.clamp(min=0) if hinge else gap)
    return influence / len(logits), critic / len(logits)
