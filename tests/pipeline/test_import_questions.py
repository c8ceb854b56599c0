import json

import pyarrow.parquet as pq
import pytest
from PIL import Image

from tests import toy
from vqar_pipeline.artifacts.questions import image_files
from vqar_pipeline.errors import VqarError
from vqar_pipeline.stages.import_questions import ImportConfig, import_questions
from vqar_pipeline.vision.image_names import locate_images

QUESTIONS = [
    {"question_id": 10, "image_id": 1, "question": "Is it a café?"},
    {"question_id": 11, "image_id": 1, "question": " Is this  a café? ", "rephrasing_of": 10},
    {"question_id": 20, "image_id": 2, "question": "How many?"},
]
ANNOTATIONS = [
    {"question_id": 20, "image_id": 2, "answers": [{"answer": 2}, {"answer": "None"}]},
    {"question_id": 10, "answers": [{"answer": "yes"}], "answer_type": "yes/no"},
]


def config(folder, questions=QUESTIONS, annotations=ANNOTATIONS, encoding="utf-8", **more):
    for name, rows in (("questions", questions), ("annotations", annotations)):
        (folder / f"{name}.json").write_text(json.dumps({name: rows}, ensure_ascii=False), encoding)
    files = {name: folder / f"{name}.json" for name in ("questions", "annotations")}
    return ImportConfig(**files, **more)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_official_layout(empty, tmp_path, encoding):
    stamp = import_questions(empty, "dev", config(tmp_path, encoding=encoding))
    assert pq.read_table(empty.questions("dev")).select(range(6)).to_pydict() == {
        "question_id": ["10", "11", "20"],
        "image_id": ["1", "1", "2"],
        "question": ["Is it a café?", "Is this a café?", "How many?"],
        "answers": [["yes"], ["yes"], ["2", "None"]],
        "rephrasing_of": [None, "10", None],
        "answer_type": ["yes/no", "yes/no", None],
    }
    assert stamp.summary["integer_ids"] == ["question_id", "image_id"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"questions": []}, "holds no questions"),
        ({"questions": [*QUESTIONS, QUESTIONS[0]]}, "repeats question ids 10"),
        ({"questions": [*QUESTIONS, "text"]}, "entry 4: expected an object"),
        ({"questions": [{"question_id": 10, "image_id": 1}]}, "has no question column"),
        ({"questions": [QUESTIONS[0] | {"question": {"a": 1}}]}, "must be text or a number"),
        ({"questions": QUESTIONS[1:]}, "question 10, which is not in the file"),
        ({"questions": [QUESTIONS[0], QUESTIONS[1] | {"image_id": 2}]}, "on another image"),
        ({"questions": [QUESTIONS[0] | {"evidence_boxes": [[4, 4, 2, 2]]}]}, "x1, y1, x2, y2"),
        ({"annotations": ANNOTATIONS[:1]}, "no answers for questions 10, 11"),
        ({"annotations": [ANNOTATIONS[0] | {"image_id": 9}]}, "is on image 2"),
        ({"encoding": "cp1252"}, "Save it as UTF-8"),
        ({"encoding": "utf-16"}, "Save it as UTF-8"),
        ({"images": "nowhere"}, "is not a folder"),
    ],
)
def test_bad_input_is_named_and_writes_nothing(empty, tmp_path, change, message):
    with pytest.raises(VqarError, match=message):
        import_questions(empty, "dev", config(tmp_path, **change))
    assert not empty.root.exists()


@pytest.mark.parametrize("name", ["../out", "a/b", "", ".hidden", "/abs"])
def test_a_name_cannot_leave_the_workspace(empty, tmp_path, name):
    with pytest.raises(VqarError, match="cannot name a split"):
        import_questions(empty, name, config(tmp_path))


def test_an_edited_file_is_imported_again_but_another_file_needs_force(empty, tmp_path):
    first = import_questions(empty, "dev", config(tmp_path))
    edited = import_questions(empty, "dev", config(tmp_path, QUESTIONS[:2]))
    assert edited.summary["questions"] == 2 and edited.fingerprint != first.fingerprint
    (tmp_path / "other").mkdir()
    before = toy.snapshot(empty.root)
    with pytest.raises(VqarError, match="--force"):
        import_questions(empty, "dev", config(tmp_path / "other"))
    assert toy.snapshot(empty.root) == before
    forced = import_questions(empty, "dev", config(tmp_path / "other"), force=True)
    assert forced.fingerprint == first.fingerprint


def test_answers_and_images_can_be_added_but_not_dropped(empty, tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "COCO_val2014_000000000001.jpg")
    whole = config(tmp_path, images=tmp_path)
    import_questions(empty, "dev", ImportConfig(questions=whole.questions))
    assert import_questions(empty, "dev", whole).summary["answered"] == 3
    assert image_files(empty, "dev") == {"1": tmp_path / "COCO_val2014_000000000001.jpg", "2": None}
    for lacking in ("annotations", "images"):
        with pytest.raises(VqarError, match="--force"):
            import_questions(empty, "dev", whole.model_copy(update={lacking: None}))


def test_images_are_found_by_any_usual_name(tmp_path):
    names = {
        "7": "000000000007.jpg",
        "a.b": "deep/a.b.PNG",
        "x.jpg": "x.jpg",
        "deep/y.png": "deep/y.png",
    }
    (tmp_path / "deep").mkdir()
    for name in [*names.values(), "._x.jpg", "7.txt"]:
        (tmp_path / name).touch()
    found = locate_images(tmp_path, [*names, "absent"])
    assert found == {key: tmp_path / name for key, name in names.items()}
    (tmp_path / "deep" / "x.jpg").touch()
    with pytest.raises(VqarError, match="could be any of"):
        locate_images(tmp_path, ["x.jpg"])
