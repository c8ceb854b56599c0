import json
import re
import shutil
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
from PIL import Image

from tests import toy
from tests.cli.test_commands import DOCS, tiny
from vqar_cli.demo.collages import write_demo_split
from vqar_pipeline.api import Artifacts
from vqar_pipeline.artifacts.features import FeatureStore
from vqar_pipeline.storage.stamp import write_stamp
from vqar_pipeline.workspace import Workspace
from vqar_trainer.data.inputs import Inputs, Wordings, gather_regions
from vqar_trainer.evaluation.figures import FIGURES
from vqar_trainer.predictor import Predictor
from vqar_trainer.runs.run import Run

HOSTILE = "<script>alert(1)</script> $\\input{x}$ 5% | =cmd() [a](b) \x9b2J"


def answer_all(path, rows, answer_of):
    results = [{"question_id": row["question_id"], "answer": answer_of(row)} for row in rows]
    Path(path).write_text(json.dumps(results))


def test_seeds_are_pooled_and_differences_paired(vqar, workspace, bert):
    for seed in range(3):
        vqar("train", "--recipe", "baseline", "--seed", seed, *tiny(bert))
    vqar("train", "--recipe", "baseline", "--name", "copy", *tiny(bert))
    vqar("export", "--split", "dev", "--out", "test-set")
    rows = pq.read_table("test-set/questions.parquet").to_pylist()
    answer_all("perfect.json", rows, lambda row: row["answers"][0])
    report = vqar("report", "--predictions", "perfect.json", *workspace.runs(), "--json").json()

    baseline, copy, perfect = report["systems"]
    assert [(s["name"], s["seeds"]) for s in report["systems"]] == [
        ("baseline", 3),
        ("copy", 1),
        ("perfect", 1),
    ]
    each = [vqar("evaluate", run, "--split", "dev", "--json").json() for run in baseline["runs"]]
    mean = sum(scores["cs_auc"] for scores in each) / 3
    assert baseline["figures"]["cs_auc"]["value"] == pytest.approx(mean)
    gain = perfect["figures"]["cs_auc"]["difference"]
    assert gain["value"] == pytest.approx(300 - mean) and gain["verdict"] == "better"
    assert not copy["figures"]["vqa_score"]["difference"]["beyond_noise"]
    assert "flip_rate" in copy["figures"] and "flip_rate" not in perfect["figures"]
    assert json.loads((workspace.root / "reports" / "dev.json").read_text()) == report

    # The same answers as a run and as a file differ in nothing, in any resample.
    same = workspace.run("copy") / "predictions" / "dev.json"
    vqar("evaluate", "copy", "--split", "dev")
    _, file = vqar("report", "copy", "--predictions", same, "--json").json()["systems"]
    assert {tuple(f["difference"]["interval"]) for f in file["figures"].values()} == {(0, 0)}
    assert "--baseline must be one of" in vqar("report", "--baseline", "absent").err


def test_a_seed_from_before_a_setting_existed_joins_its_pool(vqar, workspace, bert):
    for seed in range(2):
        vqar("train", "--recipe", "replace-random", "--seed", seed, *tiny(bert))
    run = Run(workspace, "replace-random")
    stamp = run.stamp()
    del stamp.settings["methods"]["replacement"]["spread"]
    write_stamp(run.record, stamp)
    (system,) = vqar("report", "--json").json()["systems"]
    assert system["seeds"] == 2


def test_many_systems_become_rows_and_lose_no_figure(vqar, workspace, bert):
    vqar("train", "--recipe", "baseline", *tiny(bert))
    vqar("export", "--split", "dev", "--out", "test-set")
    rows, files = pq.read_table("test-set/questions.parquet").to_pylist(), []
    for colour in toy.COLOURS:
        answer_all(f"{colour}.json", rows, lambda _, colour=colour: colour)
        files += ["--predictions", f"{colour}.json"]

    def cells(*more):
        found = {}
        for block in vqar("report", "baseline", *more, "--format", "markdown").out.split("\n\n"):
            if block.startswith("|"):
                lines = block.replace("\\", "").splitlines()
                header, _, *body = (line[2:-2].split(" | ") for line in lines)
                for name, *values in body:
                    for title, value in zip(header[1:], values, strict=True):
                        found[header[0], name, title] = value
        return found

    few, many = cells(*files[:6]), cells(*files)
    assert {(kind, column, row): v for (kind, row, column), v in few.items()}.items() < many.items()
    seconds = Run(workspace, "baseline").stamp().summary["seconds"]
    assert few["dev: 60 questions", "Training time", "baseline"] == f"0:00:{round(seconds):02}"
    page = Page(workspace.root / "reports" / "dev.html")
    assert all(
        title in page.text
        for title in (*(f.name for f in FIGURES.values()), "Training time")
        if "Flip rate," not in title
    )


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.addresses, self.text = [], [], ""
        self.feed(Path(path).read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_users_text_stays_text(vqar, empty):
    rows = [
        {"question_id": n, "image_id": 1, "question": f"{HOSTILE} {n}", "answers": ["yes"]}
        | {"answer_type": HOSTILE, **({"rephrasing_of": 0} if n else {})}
        for n in range(4)
    ]
    toy.add_split(empty, "dev", rows)
    name = "<b>$x_1$ 5% & a|b \\x [c](d).json"
    answer_all(name, rows, lambda row: HOSTILE if row["question_id"] else "yes")
    shown = {
        form: vqar("report", "--predictions", name, "--format", form).out
        for form in ("table", "markdown", "latex")
    }
    assert name.removesuffix(".json") in shown["table"]
    assert r"\<b\>\$x\_1\$ 5% \& a\|b \\x \[c\](d)" in shown["markdown"]
    assert (
        r"\textless{}b\textgreater{}\$x\_1\$ 5\% \& a\textbar{}b \textbackslash{}x"
        in shown["latex"]
    )
    assert "\x9b" not in vqar("evaluate", "--predictions", name, "--split", "dev").out
    page = Page(empty.root / "reports" / "dev.html")
    assert page.tags.count("script") == 1 and f"{HOSTILE} 3" in page.text
    assert all(address.startswith(("data:", "#")) for address in page.addresses)


def test_with_no_runs_the_page_shows_the_data(vqar, workspace):
    assert vqar("report", "--out", "page.html").status == 0
    page = Page("page.html")
    assert all(
        title in page.text
        for title in ("Rephrasings of train", "Yield of each source", "Similar groups")
    )
    assert page.tags.count("rect") == 12 * 6
    assert "--force" in vqar("report", "--out", "page.html").err


def test_predict_needs_only_the_runs_folder(vqar, bert, tmp_path):
    from transformers import AutoImageProcessor, AutoModelForObjectDetection

    for part in (AutoImageProcessor, AutoModelForObjectDetection):
        part.from_pretrained("facebook/detr-resnet-50").save_pretrained("my-detector")
    files = write_demo_split(tmp_path / "data", "train", 3, rephrased=False)
    vqar(
        "import-questions",
        files["questions"],
        "--annotations",
        files["annotations"],
        "--images",
        files["images"],
    )
    vqar(
        "extract-features",
        "--detector",
        "my-detector",
        "--regions",
        6,
        "--image-size",
        320,
        "--precision",
        "float32",
    )
    vqar("train", "--recipe", "baseline", *tiny(bert, "updn"), "--steps", 60)
    scores = vqar("evaluate", "baseline", "--split", "train", "--masked", "--json").json()
    masked = pq.read_table(
        "workspace/edits/train.parquet", filters=[("kind", "=", "masked")]
    ).to_pylist()
    assert scores["counts"]["flip_rate_masked"] == len(masked) > 3
    # What the run says of the first image's questions, from the stored features.
    run, asked = Run(Workspace(), "baseline"), Artifacts().questions().slice(0, 5)
    questions, checkpoint = asked["question"].to_pylist(), run.classifier(run.finished_config())
    store, wordings = FeatureStore(Workspace().features), Wordings(questions, checkpoint.tokenizer)
    inputs = Inputs(
        *wordings.take(np.arange(5)), *gather_regions(store, store.rows(["train-0"] * 5))
    )
    confidences, chosen = checkpoint.model.eval()(inputs.to("cpu")).sigmoid().max(1)
    expected = [
        (checkpoint.vocabulary.answers[index], pytest.approx(confidence, abs=1e-3))
        for index, confidence in zip(chosen, confidences.tolist(), strict=True)
    ]
    assert all(row["label"] != "N/A" for row in masked)

    shutil.move("workspace/runs/baseline", "model")
    shutil.move(files["images"] / "train-0.jpg", "photo.jpg")
    for folder in ("workspace", "data", "my-detector"):
        shutil.rmtree(folder)
    result = vqar("predict", "model", "photo.jpg", *questions, "--json").json()
    assert [(row["answer"], row["confidence"]) for row in result["answers"]] == expected
    assert Image.open(result["picture"]).width > 1000
    assert "photo-evidence-2.png" in vqar("predict", "model", "photo.jpg", "$5 \\alpha$?").err

    # Here the answer hangs on the third region alone.
    predictor = Predictor("model")
    predictor.classifier.model.forward = lambda inputs: torch.outer(
        inputs.region_mask[:, 2] * 3.0 - 1, torch.eye(len(predictor.classifier.vocabulary))[1]
    )
    (answer,) = predictor("photo.jpg", "What?")
    assert answer.answer == predictor.classifier.vocabulary.answers[1]
    assert answer.confidence == pytest.approx(0.8808, abs=1e-4)
    assert [region.weight for region in answer.evidence] == [3]

    (example,) = re.findall(
        r"```python\n(from vqar_trainer.predictor.*?)```",
        (DOCS / "python.md").read_text(),
        re.DOTALL,
    )
    exec(example.replace("workspace/runs/robust", "model"), {})
    assert Path("evidence.png").exists()
