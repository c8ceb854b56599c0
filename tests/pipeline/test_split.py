from collections import Counter

import numpy as np
import pyarrow.parquet as pq
import pytest

from tests import toy
from vqar_pipeline.artifacts.split import Split
from vqar_pipeline.errors import StaleError, VqarError
from vqar_pipeline.stages.split import SplitConfig, carve


def questions(seed, count=600):
    rng, rows = np.random.default_rng(seed), []
    for n in range(count):
        kind = rng.choice(12)
        row = {
            "question_id": n,
            "image_id": int(rng.choice(150)),
            "question": f"Kind {kind} of it?",
        }
        rows.append(row | {"answers": [str((kind + rng.geometric(0.5)) % 6)]})
        if n % 5 == 0:
            rows.append(
                rows[-1] | {"question_id": 10_000 + n, "question": "So?", "rephrasing_of": n}
            )
    return rows


def parts(workspace, config):
    result = carve(workspace, config)
    sides = [pq.read_table(workspace.questions(name)).to_pylist() for name in config.names()]
    source = pq.read_table(workspace.questions("train"))["question_id"].to_pylist()
    assert sorted(row["question_id"] for side in sides for row in side) == sorted(source)
    for side in sides:
        assert {row["rephrasing_of"] for row in side} <= {
            None,
            *(row["question_id"] for row in side),
        }
    return result, *([row for row in side if not row["rephrasing_of"]] for side in sides)


@pytest.mark.parametrize("seed", range(3))
def test_a_development_split_shares_no_image(empty, seed):
    toy.add_split(empty, "train", questions(seed))
    _, rest, held = parts(empty, SplitConfig(share=0.2, seed=seed))
    assert not {row["image_id"] for row in rest} & {row["image_id"] for row in held}
    assert abs(len(held) - 120) <= 2


@pytest.mark.parametrize("seed", range(3))
def test_changing_priors(empty, seed):
    toy.add_split(empty, "train", questions(seed))
    result, *sides = parts(empty, SplitConfig(mode="priors", seed=seed))
    train, test = (Counter((row["question"], row["answers"][0]) for row in side) for side in sides)
    assert not train.keys() & test.keys() and abs(test.total() - 180) <= 10
    for column in (0, 1):
        assert {pair[column] for pair in test} <= {pair[column] for pair in train}
    commonest = [
        max(n for pair, n in train.items() if pair[0] == kind) for kind in {k for k, _ in train}
    ]
    assert result["shift"]["prior_accuracy_rest"] == pytest.approx(
        100 * sum(commonest) / train.total()
    )
    assert result["shift"]["prior_accuracy_held_out"] == 0
    shares = [
        np.bincount([int(answer) for _, answer in side.elements()], minlength=6) / side.total()
        for side in (train, test)
    ]
    assert result["shift"]["answer_total_variation"] == pytest.approx(
        50 * abs(shares[0] - shares[1]).sum()
    )


def test_parts_follow_their_source_and_overwrite_nothing(empty):
    toy.add_split(empty, "train", questions(0))
    toy.add_split(empty, "dev", questions(1))
    before = toy.snapshot(empty.root)
    for config, message in [
        (SplitConfig(held_out="dev"), "--force"),
        (SplitConfig(rest="train"), "three different names"),
        (SplitConfig(share=0.0001), "too small"),
    ]:
        with pytest.raises(VqarError, match=message):
            carve(empty, config)
    assert toy.snapshot(empty.root) == before
    carve(empty, SplitConfig())
    toy.add_split(empty, "train", questions(2))
    with pytest.raises(StaleError, match="vqar split"):
        Split(empty, "train-dev").require("questions")
    carve(empty, SplitConfig())
    assert Split(empty, "train-dev").require("questions")
