import json
from pathlib import Path

import pytest
import yaml

from tests import toy
from tests.cli.test_commands import states
from vqar_cli.demo.collages import PLURALS, write_demo_split
from vqar_cli.plans.plan import BUILT_IN, parse_plan, read_plan
from vqar_trainer.models.adapter import is_pretrained
from vqar_trainer.recipes import BUILT_IN as RECIPES
from vqar_trainer.runs.resolve import check_recipe
from vqar_trainer.runs.run import Run
from vqar_trainer.training.requirements import needs


@pytest.fixture
def plan(tmp_path, bert):
    """Real photographs and a real detector, in a folder other than the working one."""
    write_demo_split(tmp_path / "study", "all", 5, rephrased=True)
    files = {"questions": "all_questions.json", "annotations": "all_annotations.json"}
    return {
        "splits": {"all": files | {"images": "images"}},
        "carve": [{"split": "all", "rest": "train", "held_out": "dev", "share": 0.2}],
        "features": {"detector": "facebook/detr-resnet-50", "regions": 8, "image_size": 160},
        "similar": {"encoder": bert},
        "overlap": None,
        "training": toy.options(bert),
        "runs": ["replace-background", {"recipe": "baseline", "seed": 1}],
        "evaluate": ["dev"],
    }


def run(vqar, plan, *more):
    Path("study/plan.yaml").write_text(yaml.safe_dump(plan))
    return vqar("run", "study/plan.yaml", "--json", *more)


def test_a_plan_runs_skips_and_notices_changes(vqar, plan):
    first = run(vqar, plan).json()
    assert [scores["run"] for scores in first["scores"]] == ["replace-background", "baseline-seed1"]
    before = toy.snapshot(Path("workspace"))
    assert run(vqar, plan).json()["scores"] == first["scores"]
    assert "up to date" in vqar("extract-features").err
    assert toy.snapshot(Path("workspace")) == before

    plan["overlap"] = {"score_floor": 0.97}
    assert "score_floor was 0.2, now 0.97" in run(vqar, plan).err
    forced = run(vqar, plan, "--force")
    assert (
        "Training replace-background" in forced.err and "baseline-seed1 is up to date" in forced.err
    )

    source = Path("study/all_questions.json")
    source.write_text(source.read_text().replace("picture", "photo"))
    assert states(vqar)["questions/all"] == "stale"
    assert "questions/train has changed" in run(vqar, plan).err
    assert (
        states(vqar)["similar/train"] == "done" and states(vqar)["runs/baseline-seed1"] == "stale"
    )


def test_runs_may_have_seeds_and_splits_of_their_own(vqar, workspace, bert):
    apart = {"train_splits": ["dev"], "evaluate": ["train"]}
    plan = {
        "overlap": None,
        "similar": {"encoder": bert, "threshold": 0.5},
        "training": toy.options(bert),
        "runs": [
            {"recipe": "baseline", "seeds": [0, 2]},
            {"recipe": "self-critical", "name": "tuned", "seeds": [0, 1, 2]},
            {"recipe": "self-critical-random-cues", "name": "apart", **apart},
        ],
        "evaluate": ["dev"],
    }
    Path("study").mkdir()
    outcome = run(vqar, plan).json()
    assert {
        report["split"]: [(system["name"], system["runs"]) for system in report["systems"]]
        for report in outcome["reports"].values()
    } == {
        "dev": [
            ("baseline", ["baseline", "baseline-seed2"]),
            ("tuned", ["tuned", "tuned-seed1", "tuned-seed2"]),
        ],
        "train": [("apart", ["apart"])],
    }
    configs = [Run(workspace, f"tuned-seed{seed}").finished_config() for seed in (1, 2)]
    assert [(c.seed, c.init_from) for c in configs] == [(1, "baseline"), (2, "baseline-seed2")]
    built = [stage["stage"] for stage in outcome["stages"] if stage["stage"].endswith(" dev")]
    assert built == ["index-overlap dev"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"feature": {}}, "`feature` is not a setting"),
        ({"runs": ["baseline", {"recipe": "robust", "epoch": 2}]}, "`epoch` is not a setting"),
        ({"runs": ["baseline", "baseline"]}, "two runs named baseline"),
        ({"runs": [{"recipe": "blind", "seeds": [1, 1]}]}, "two runs named blind-seed1"),
        ({"runs": [{"recipe": "blind", "seed": 1, "seeds": [2]}]}, "both `seed` and `seeds`"),
        ({"runs": [{"recipe": "blind", "seeds": 3}]}, "valid list"),
        ({"runs": [{"recipe": "blind", "evaluate": ["test"]}]}, "the split test"),
        ({"evaluate": ["test"]}, "the split test"),
        (
            {"runs": ["baseline", "blind", "rephrase"]},
            "the run rephrase needs the stage `rephrase`",
        ),
        ({"runs": ["self-critical", "baseline"]}, "starts from baseline. List that before it"),
        ({"runs": [{"recipe": "blind", "vocabulary": "absent.txt"}]}, "absent.txt does not exist"),
        ({"translate": {"pivots": "elvish"}}, "not a set of pivots"),
    ],
)
def test_a_plans_mistakes_are_found_before_its_first_stage(vqar, plan, change, message):
    assert message in run(vqar, plan | change).err
    assert not Path("workspace").exists()


def test_rephrase_brings_paraphrase_with_it_unless_it_has_other_candidates():
    def writes(values):
        return bool(parse_plan(values, "The plan", Path()).paraphrase)

    assert writes({"rephrase": None}) and not writes({"rephrase": None, "translate": None})
    assert not writes({"rephrase": {"candidates": "c.csv"}})


@pytest.mark.parametrize("name", BUILT_IN)
def test_built_in_plans_make_what_their_runs_need(name):
    plan = read_plan(name, Path("/data"))
    assert all(split.images.is_relative_to("/data") for split in plan.splits.values())
    if plan.translate:
        assert plan.translate.encoder == plan.rephrase.encoder
        assert plan.translate.threshold == plan.rephrase.threshold
    for each in plan.named_runs():
        kinds = needs(check_recipe(each.recipe, each.options)) - {"questions"}
        assert is_pretrained(each.config.model) or all(getattr(plan, kind) for kind in kinds)


def test_the_study_runs_every_recipe():
    studies = (read_plan(name, Path("/data")) for name in ("study", "priors"))
    assert {each.recipe for plan in studies for each in plan.named_runs()} == {*RECIPES}


def test_demo_questions_need_the_image_and_test_unseen_wordings(tmp_path):
    def read(split, rephrased):
        files = write_demo_split(tmp_path, split, 40, rephrased)
        rows = [json.loads(files[role].read_text())[role] for role in ("questions", "annotations")]
        return [question | answer for question, answer in zip(*rows, strict=True)]

    train, test = read("train", False), read("test", True)
    assert not {row["question"] for row in train} & {
        row["question"] for row in test if "rephrasing_of" in row
    }
    for thing in [*PLURALS.values(), "most"]:
        assert len({row["answers"][0]["answer"] for row in train if thing in row["question"]}) >= 3


def test_a_repeated_key_is_named(vqar):
    Path("plan.yaml").write_text("runs: [baseline]\nevaluate: [dev]\nruns: [robust]\n")
    assert "line 3 repeats the key runs" in vqar("run", "plan.yaml").err
