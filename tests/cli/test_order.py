"""The order of a file's rows, or of a store's, changes no split, batch or score."""

import random
import shutil

import pytest

from tests import toy
from tests.cli.test_commands import tiny
from tests.cli.test_results_files import write
from tests.pipeline.test_split import questions
from vqar_pipeline.api import Artifacts
from vqar_pipeline.artifacts.features import FeatureStore
from vqar_pipeline.workspace import Workspace


def shuffled(items, seed):
    return random.Random(seed).sample(items, len(items))


def approx(value):
    if isinstance(value, dict):
        return {key: approx(each) for key, each in value.items()}
    return pytest.approx(value) if isinstance(value, float | list) else value


@pytest.mark.parametrize(("seed", "ids"), [(0, True), (1, False)])
def test_scores_and_batches(vqar, workspace, bert, seed, ids):
    vqar("train", "--recipe", "baseline", *tiny(bert), "--steps", 60)
    rows, store = Artifacts().questions("dev").to_pylist(), FeatureStore(workspace.features)
    if not ids:
        kept = ("image_id", "question", "answers")
        rows = [{key: row[key] for key in kept} for row in rows if not row["rephrasing_of"]]
    toy.add_features(
        Workspace("other"), {k: store.regions(k) for k in shuffled(store.image_ids, seed)}
    )
    shutil.copytree("workspace/runs", "other/runs")
    found = []
    for name, given in (("workspace", rows), ("other", shuffled(rows, seed))):
        where = ("--split", "test", "-w", name)
        vqar("import-questions", write(f"{name}.json", given), *where)
        vqar("build-batches", "--mode", "similar", "--encoder", bert, "--per-question", 2, *where)
        text = {
            r["question_id"]: (r["image_id"], r["question"])
            for r in Artifacts(name).questions("test").to_pylist()
        }
        pairs = [
            (text[p["question_id"]], text[p["similar_question_id"]])
            for p in Artifacts(name).similar("test").to_pylist()
        ]
        found.append((sorted(pairs), vqar("evaluate", "baseline", *where, "--json").json()))
    assert found[0][0] == found[1][0] and found[0][1] == approx(found[1][1])
    assert found[0][1]["flip_rate"] > 0


@pytest.mark.parametrize("mode", ["images", "priors"])
@pytest.mark.parametrize("seed", range(3))
def test_no_question_changes_sides_when_rows_are_reordered_or_added(vqar, mode, seed):
    def sides(rows, workspace):
        vqar("import-questions", write("q.json", rows), "-w", workspace)
        assert (
            vqar("split", "--mode", mode, "--rest", "a", "--held-out", "b", "-w", workspace).status
            == 0
        )
        return [
            set(Artifacts(workspace).questions(name)["question_id"].to_pylist()) for name in "ab"
        ]

    rows = [row for row in questions(seed) if "rephrasing_of" not in row]
    first = sides(rows[:200], "one")
    assert sides(shuffled(rows[:200], seed), "two") == first
    grown = sides(shuffled(rows, seed), "one")
    assert first[0] < grown[0] and first[1] < grown[1]


def test_evaluation_follows_the_indexs_score_floor(vqar, workspace, bert):
    vqar("train", "--recipe", "baseline", *tiny(bert))

    def covered(*index):
        vqar("index-overlap", "--force", *index)
        return vqar("evaluate", "baseline", "--split", "dev", "--json").json()["counts"][
            "flip_rate"
        ]

    # Each image's second object scores 0.9.
    assert covered("--split", "train") == 60
    assert covered("--split", "train", "--score-floor", 0.92) == 30
    assert covered("--split", "dev", "--score-floor", 0.5) == 60
