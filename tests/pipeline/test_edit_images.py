import json
import random

import numpy as np
import pytest
from PIL import Image

from tests import scenes, tiny_detectors, toy
from vqar_pipeline.artifacts.edits import read_edits
from vqar_pipeline.artifacts.split import Split
from vqar_pipeline.language.scope import reaches_further
from vqar_pipeline.stages.edit_images import EditConfig, edit_images
from vqar_pipeline.stages.import_questions import ImportConfig, import_questions
from vqar_pipeline.vision.edit_planning import Scene, plan_edits
from vqar_pipeline.vision.edits import Edit, Picture
from vqar_pipeline.vision.regions import Regions


def ask(workspace, files, questions):
    rows = [
        {"question_id": f"{n}-{text}", "image": f"{n}.png", "question": text, "answer": answer}
        for n in range(8)
        for text, answer in questions
    ]
    files["questions"].write_text(json.dumps(rows))
    import_questions(workspace, "dev", ImportConfig(**files))
    return edit_images(workspace, "dev", EditConfig()).summary, read_edits(Split(workspace, "dev"))


def test_some_kinds_are_planned_as_they_are_among_all(empty):
    scenes.add(empty)
    edit_images(empty, "dev", EditConfig())
    whole = read_edits(Split(empty, "dev"))
    edit_images(empty, "dev", EditConfig(kinds=["swapped"]))
    assert read_edits(Split(empty, "dev")) == {"swapped": whole["swapped"]}


def test_each_kind_changes_what_it_should(empty):
    scenes.add(empty)
    assert edit_images(empty, "dev", EditConfig()).summary["share_edited"] == 1
    split = Split(empty, "dev")
    for kind, edits in read_edits(split).items():
        assert len(edits) == 8
        for question, edit in edits.items():
            before, after = (
                np.array(Picture.of(split.images.files, f"{question[0]}.png", each).open())
                for each in (None, edit)
            )
            changed = (before != after).any(-1)
            cat, other = changed[4:28, 4:28], changed[40:70, 60:90]
            if kind == "control":
                shifts = [np.roll(before, by, axis) for by in (1, -1) for axis in (0, 1)]
                assert any(np.array_equal(each, after) for each in shifts)
            elif kind == "swapped":
                assert changed.any() and not cat.any() and edit.label != "cat"
            else:
                only = cat if kind == "removed" else other
                assert only.all() and changed.sum() == only.size


def test_questions_with_no_safe_region_are_left_out_and_counted(empty):
    unsafe = [
        ("What room is this?", "kitchen"),
        ("Is it daytime?", "yes"),
        ("Is there a bus?", "no"),
    ]
    unsafe += [("Where is the cat?", "outside"), ("What is the cat looking at?", "camera")]
    summary, plan = ask(empty, scenes.add(empty), [*unsafe, ("Is the cat asleep?", "no")])
    assert summary["left_out"] == {
        "names no detected object": 24,
        "may depend on the whole scene": 16,
    }
    assert {q[2:] for edits in plan.values() for q in edits} == {"Is the cat asleep?"}


def test_questions_share_edits_and_the_order_of_rows_changes_none(empty):
    files = scenes.add(empty)
    questions = [
        ("Is the cat asleep?", "no"),
        ("How many cats?", "1"),
        ("Is the cat by a dog?", "no"),
    ]
    _, plan = ask(empty, files, questions)
    assert len({edit.key for edit in plan["swapped"].values()}) == 8
    assert "0-Is the cat by a dog?" not in plan["masked"] and "0-How many cats?" in plan["masked"]
    assert all(edit.label != "dog" for edit in plan["swapped"].values())
    assert ask(empty, files, questions[::-1])[1] == plan


def test_a_changed_image_makes_the_plan_stale(with_detector, empty):
    tiny_detectors.add_pictures(empty, 2)
    first = edit_images(empty, "train", with_detector)
    assert Split(empty, "train").available("edits") and not empty.features.exists()
    tiny_detectors.noise(9).save(empty.root.parent / "pictures" / "0.png")
    assert not Split(empty, "train").available("edits")
    assert edit_images(empty, "train", with_detector).sources != first.sources


@pytest.fixture
def with_detector(tmp_path):
    return EditConfig(detector=tiny_detectors.save(tmp_path / "detector", "yolos"))


@pytest.mark.parametrize("seed", range(20))
def test_no_edit_touches_what_is_named_or_brings_more_of_it(seed, tmp_path):
    rng = np.random.default_rng(seed)

    def scene(name):
        corners = rng.uniform(0, 70, (6, 2))
        boxes, scores = np.c_[corners, corners + rng.uniform(5, 30, (6, 2))], rng.uniform(0.6, 1, 6)
        regions = Regions(
            (100, 100), np.ones((6, 1)), boxes, rng.integers(0, 5, 6), scores, 1 - scores
        )
        return Scene(name, name, regions, 0.2)

    own, donors = scene("own"), {name: scene(name) for name in "abcdefgh"}
    named = {f"q{n}": {int(label)} for n, label in enumerate(own.regions.labels[:3])}
    picture = Image.fromarray(rng.integers(0, 100, (100, 100, 3), np.uint8))
    Image.new("RGB", (100, 100), "white").save(tmp_path / "donor.png")
    planned = plan_edits(own, named, [*donors.values()], toy.LABELS, random.Random(seed))
    assert planned
    for question, edits in planned.items():
        for edit in (edit for edit in edits if edit.kind in ("masked", "swapped")):
            edited = edit.draw(picture, edit.donor and tmp_path / "donor.png")
            changed = (np.array(edited) != np.array(picture)).any(-1)
            assert changed.any()
            for x1, y1, x2, y2 in own.possibly(named[question]).round().astype(int):
                assert not changed[y1:y2, x1:x2].any()
            if edit.donor:
                given = np.zeros((101, 101), bool)
                given[
                    edit.donor_box[1] : edit.donor_box[3], edit.donor_box[0] : edit.donor_box[2]
                ] = 1
                for x1, y1, x2, y2 in donors[edit.donor].possibly(named[question]).astype(int):
                    assert not given[y1 + 1 : y2, x1 + 1 : x2].any()


def test_painting_spares_related_boxes():
    pixels = np.random.default_rng(0).integers(0, 100, (20, 30, 3), np.uint8) * 2
    edit = Edit("masked", boxes=((5, 2, 25, 18),), spared=((8, 4, 12, 9),))
    expected = np.zeros((20, 30), bool)
    expected[2:18, 5:25], expected[4:9, 8:12] = True, False
    assert np.array_equal(
        (np.array(edit.draw(Image.fromarray(pixels))) != pixels).any(-1), expected
    )


def test_what_lies_elsewhere_must_have_been_found():
    assert reaches_further("What is behind the bus?", False)
    assert not reaches_further("What is behind the bus?", True)
    assert reaches_further("What color is the sky above the kite?", False)
    assert not reaches_further("How many kites are in the sky?", False)
