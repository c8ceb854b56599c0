import json
import re
import shutil
from pathlib import Path

import duckdb
import pyarrow.parquet as pq
import pytest
import torch
from PIL import Image

from tests import scenes, toy
from tests.cli.test_commands import DOCS, tiny
from vqar_pipeline.api import Artifacts
from vqar_pipeline.errors import MissingError
from vqar_trainer.api import Batches


def test_a_column_of_questions_becomes_a_parquet_set(vqar, tmp_path):
    Path("q.csv").write_text(
        "question\nHow many cookies can be seen?\nHow many cookies can you see?\nIs it a zebra?"
    )
    for command in (
        "import-questions q.csv",
        "back-translate --pivots t5-de",
        "paraphrase --chooser=",
        "build-batches --mode rephrase --entailment=",
        "build-batches --mode similar --threshold 0.9",
    ):
        assert vqar(*command.split()).status == 0
    counts = vqar("export", "--out", "set", "--json").json()
    assert (counts["originals"], counts["similar_pairs"]) == (3, 2)
    assert counts["generated_rephrasings"] == 9
    table = "'set/questions.parquet'"
    query = f"select count(*) from {table} a join {table} b on a.rephrasing_of = b.question_id"
    assert duckdb.sql(query).fetchall() == [(counts["generated_rephrasings"],)]
    card = Path("set/README.md").read_text()
    assert all(
        text in card for text in ("google/flan-t5-base: Apache-2.0", "threshold: 0.9", "q.csv")
    )
    assert str(tmp_path) not in card
    assert "names no images" in vqar("train", "--recipe", "baseline").err


def test_rephrasings_have_their_originals_answers_and_stable_ids(vqar, workspace):
    vqar("export", "--out", "all")
    rows = {row["question_id"]: row for row in pq.read_table("all/questions.parquet").to_pylist()}
    made = [row for row in rows.values() if row["rephrasing_of"] is not None]
    assert len(rows) == 120 + len(made) and len(made) == len(Artifacts().rephrasings())
    for row in made:
        original = rows[row["rephrasing_of"]]
        assert 2**52 <= row["question_id"] < 2**53 and row["source"] == "toy"
        assert (row["answers"], row["image_id"]) == (original["answers"], original["image_id"])
    assert (
        set(pq.read_table("all/similar.parquet")["similar_question_id"].to_pylist()) <= rows.keys()
    )

    vqar("build-batches", "--mode", "rephrase", "--per-question", 1, "--force")
    assert "--force" in vqar("export", "--out", "all").err
    vqar("export", "--out", "few.parquet")
    fewer = pq.read_table("few.parquet").to_pylist()
    assert len(fewer) < len(rows) and all(row == rows[row["question_id"]] for row in fewer)
    assert Path("few.similar.parquet").exists()


@pytest.mark.parametrize("split", ["train", "dev"])
def test_both_forms_import_back_unchanged(vqar, workspace, split):
    vqar("export", "--split", split, "--out", "set")
    vqar("export", "--split", split, "--out", "official", "--format", "vqa-json")
    vqar("import-questions", "set/questions.parquet", "--split", "a")
    vqar(
        "import-questions",
        "official/questions.json",
        "--annotations",
        "official/annotations.json",
        "--split",
        "b",
    )
    read = Artifacts().questions
    assert read("a").to_pylist() == read("b").to_pylist()
    assert [row for row in read("b").to_pylist() if int(row["question_id"]) < 2**52] == read(
        split
    ).to_pylist()
    (first, *_) = json.loads(Path("official/annotations.json").read_text())["annotations"]
    assert type(first["question_id"]) is type(first["image_id"]) is int
    assert first["multiple_choice_answer"] == first["answers"][0]["answer"]
    assert [answer["answer_id"] for answer in first["answers"]] == list(range(1, 11))


def test_evalai_answers_for_a_split_with_no_annotations(vqar, workspace, bert):
    Path("test.csv").write_text("question_id,image,question\n5,1,What color is the cat?\n3,2,Why?")
    vqar("import-questions", "test.csv", "--split", "test")
    vqar("train", "--recipe", "baseline", *tiny(bert))
    assert (
        vqar(
            "export", "baseline", "--split", "test", "--format", "evalai", "--out", "r.json"
        ).status
        == 0
    )
    results = json.loads(Path("r.json").read_text())
    assert [row["question_id"] for row in results] == [5, 3] and results[0]["answer"] in toy.COLOURS


def test_batches_are_the_trainers_own(prepared, bert):
    batches = Batches(prepared.root, kind="similar", batch_size=16, replace="background", seed=3)
    updater = toy.updater(
        prepared, "replace-background", toy.options(bert, seed=3, steps=2 * len(batches))
    )
    seen = [*batches, *batches]
    for batch, (step,) in zip(seen, updater.steps(), strict=True):
        step.inputs = step.inputs.to("cpu")
        before = step.inputs.features.clone()
        updater.objective(step)
        assert torch.equal(batch.features, step.inputs.features) and torch.equal(
            batch.targets, step.targets
        )
        assert (
            torch.equal(batch.replaced, (batch.features != before).any(-1)) and batch.replaced.any()
        )
    resumed = Batches(
        prepared.root, kind="similar", batch_size=16, seed=3, step=9, with_regions=False
    )
    assert [batch.questions for batch in resumed] == [batch.questions for batch in seen[9:]]
    with pytest.raises(MissingError, match="--mode rephrase --split dev"):
        Batches(prepared.root, "dev")


def test_the_python_page_runs(vqar, workspace):
    names = {}
    for code in re.findall(r"```python\n(.*?)```", (DOCS / "python.md").read_text(), re.DOTALL):
        if "Predictor" not in code:  # which needs a detector, and has its own test
            exec(code, names)
    assert len(names["rephrasings"]) > 100 and names["loss"].isfinite()


def test_conversations_move_whole_and_keep_their_answers(vqar, empty):
    files = scenes.add(empty)
    vqar("edit-images")
    for form in ("trl", "sharegpt"):
        counts = vqar("export", "--split", "dev", "--format", form, "--out", form, "--json").json()
        assert (counts["conversations"], counts["on_edited_pictures"]) == (48, 16)
        Path(form).rename(f"moved-{form}")
    shutil.rmtree(files["images"])
    (info,) = json.loads(Path("moved-sharegpt/dataset_info.json").read_text()).values()
    trl, sharegpt = (
        [json.loads(line) for line in Path(path).read_text().splitlines()]
        for path in ("moved-trl/metadata.jsonl", f"moved-sharegpt/{info['file_name']}")
    )
    for ours, theirs in zip(trl, sharegpt, strict=True):
        (prompt,), (answer,) = ours["prompt"], ours["completion"]
        assert (
            scenes.honest(Image.open(Path("moved-trl", *ours["file_names"])), "")
            == answer["content"]
        )
        assert theirs["messages"] == [prompt | {"content": f"<image>{prompt['content']}"}, answer]
        assert Path("moved-sharegpt", *theirs["images"]).is_file()
    assert len({row["image_path"] for row in trl}) == 24
    assert str(empty.root.parent) not in Path("moved-trl/README.md").read_text()


def test_a_set_holds_only_its_split_and_its_pictures_are_upright(vqar, tmp_path):
    for split, count in (("train", 5), ("dev", 2)):
        files = scenes.write(tmp_path / split, count)
        vqar("import-questions", files["questions"], "--images", files["images"], "--split", split)
    turned = Image.Exif()
    turned[0x0112] = 6
    Image.new("RGB", (40, 20)).save(files["images"] / "0.png", exif=turned)
    (files["images"] / "1.png").write_bytes(b"not a picture")
    vqar("export", "--format", "trl", "--out", "set")
    Path("set/pictures/mine.png").touch()
    command = ("export", "--split", "dev", "--format", "trl", "--out", "set", "--json")
    assert "--force" in vqar(*command).err and vqar(*command, "--force").json()["left_out"] == 4
    picture, mine = sorted(Path("set/pictures").iterdir())
    assert Image.open(picture).size == (20, 40) and mine.name == "mine.png"


def test_tables_have_image_paths_and_pictures_only_on_request(vqar, empty):
    files = scenes.add(empty, count=3)
    vqar("export", "--split", "dev", "--out", "bare")
    vqar("export", "--split", "dev", "--out", "whole", "--format", "vqa-json", "--with-images")
    bare = pq.read_table("bare/questions.parquet").to_pylist()
    whole = json.loads(Path("whole/questions.json").read_text())["questions"]
    for first, second in zip(bare, whole, strict=True):
        original = (files["images"] / first["image_path"]).read_bytes()
        assert Path("whole", second["image_path"]).read_bytes() == original
    assert not Path("bare/pictures").exists()
