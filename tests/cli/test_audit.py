"""`vqar audit`, on systems whose figures are known."""

import csv
import json
import re
import signal
import subprocess
import sys
import weakref
from collections import Counter
from pathlib import Path

import pytest
import yaml

from tests import scenes, tiny_detectors, tiny_models
from tests.cli.test_commands import DOCS, tiny
from tests.cli.test_report import HOSTILE, Page, answer_all
from tests.pipeline.test_back_translate import ENGLISH
from tests.scripted_server import serving
from vqar_cli.audit import audit
from vqar_pipeline.api import Artifacts
from vqar_pipeline.artifacts.answers import read_replies
from vqar_pipeline.errors import VqarError
from vqar_pipeline.language.entailment import Entailment
from vqar_pipeline.stages.sample import sample
from vqar_pipeline.workspace import Workspace
from vqar_trainer.evaluation.figures import FIGURES, flat
from vqar_trainer.systems.function import Function

HONEST, DISTRACTED = "tests.scenes:honest", "tests.scenes:distracted"


def counting(function, calls, version="1"):
    def counted(picture, question):
        calls.append((picture.tobytes(), question))
        return function(picture, question)

    return Function(counted, "counted", version)


def test_the_figures_are_those_of_the_known_behaviour(vqar, empty):
    scenes.add(empty)
    honest, distracted = vqar("audit", HONEST, DISTRACTED, "--split", "dev", "--json").json()
    steady = {"flip_rate_masked": 0, "flip_rate_swapped": 0, "flip_rate_control": 0}
    assert flat(honest).items() >= (steady | {"vqa_score": 100, "agreement": 100}).items()
    assert honest["reliance"] == 100 and honest["coverage"] == {"rephrasings": 100, "edits": 100}
    assert [distracted[key] for key in ("agreement", "flip_rate_masked", "cs_auc")] == [
        0,
        100,
        112.5,
    ]
    assert "flip_rate" not in honest
    scores = vqar("evaluate", DISTRACTED, "--split", "dev", "--json").json()
    assert scores | {"report": distracted["report"]} == distracted

    page = Page(honest["report"])
    said = vqar("audit", DISTRACTED, "--split", "dev").out
    for sentence in (
        "gives one answer to every wording of a question 0% of the time",
        "100% of the time when an unrelated object is painted over",
        'opening with "which color", which changes 8 of 8 answers',
    ):
        assert sentence in page.text and sentence in said
    assert all(FIGURES[key].meaning in page.text for key in flat(honest))
    with Path(honest["report"].replace(".html", "-unsteady.csv")).open(
        encoding="utf-8-sig"
    ) as file:
        rows = list(csv.DictReader(file))
    assert {(row["system"], row["new_answer"]) for row in rows} == {(DISTRACTED, "black")}
    assert Counter(row["change"] for row in rows)["rewording"] == 8


def test_without_answers_only_steadiness_is_given(vqar, empty):
    scenes.add(empty, answers=False)
    scores = vqar("audit", DISTRACTED, "--split", "dev", "--json").json()
    assert not scores.keys() & {"vqa_score", "consensus", "cs_auc", "reliance"}
    assert (scores["agreement"], scores["flip_rate_masked"]) == (0, 100)
    assert "no reference answers" in vqar("evaluate", HONEST, "--split", "dev").out
    assert "Agreement" in vqar("report", HONEST).out


def test_questions_without_an_answer_or_a_picture_are_counted(vqar, tmp_path):
    files = scenes.write(tmp_path)
    rows = json.loads(files["questions"].read_text())
    files["questions"].write_text(json.dumps([r | {"answer": None} for r in rows[:8]] + rows[8:]))
    (files["images"] / "7.png").write_bytes(b"not a picture")
    (scores,) = audit(scenes.honest, **files, edits=False).scores
    assert (scores["without_reference"], scores["unreadable"], scores["blank"]) == (2, 4, 0)
    assert (scores["vqa_score"], scores["agreement"]) == (100, 100)
    assert (scores["counts"]["vqa_score"], scores["counts"]["agreement"]) == (5, 7)


def test_nothing_is_asked_twice_until_the_picture_or_the_model_changes(vqar, tmp_path):
    files, calls = scenes.write(tmp_path), []

    def asked(version="1", **options):
        calls.clear()
        audit(counting(scenes.honest, calls, version), **files, edits=False, **options)
        assert len(calls) == len(set(calls))
        return len(calls)

    assert [asked(limit=3), asked(limit=5), asked(), asked()] == [12, 8, 12, 0]
    tiny_detectors.noise().save(files["images"] / "0.png")
    assert [asked(), asked("2"), asked("2", ask_again=True), asked(None), asked(None)] == [
        4,
        *[32] * 4,
    ]
    assert "36 replies" in vqar("status").out


def test_a_sample_takes_whole_images_by_its_seed(vqar, tmp_path):
    files = scenes.write(tmp_path, 12, rephrased=False)
    rows = json.loads(files["questions"].read_text())
    rows += [row | {"question_id": f"{row['question_id']}b", "question": "And?"} for row in rows]

    def drawn(rows, **options):
        files["questions"].write_text(json.dumps(rows))
        vqar("import-questions", files["questions"], "--images", files["images"], "--split", "all")
        name = sample(Workspace(), "all", **options)
        return Counter(Artifacts().questions(name)["image_id"].to_pylist())

    first = drawn(rows, limit=7)
    assert list(first.values()) == [2, 2, 2] and first == drawn(rows[::-1], limit=7)
    assert first != drawn(rows, limit=7, seed=1) and drawn(rows, limit=1).total() == 1


def test_another_file_of_the_same_name_replaces_nothing(vqar, tmp_path):
    for folder, count in (("a", 2), ("b", 3), ("a", 2)):
        audit(scenes.honest, **scenes.write(tmp_path / folder, count), edits=False)
    assert [len(Artifacts().questions(split)) for split in Artifacts().splits()] == [8, 12]


def test_one_answer_to_everything_wins_nothing_and_refusals_never_agree(vqar, empty):
    scenes.add(empty)
    yes = Function(lambda picture, question: "Red.", "red")
    sorry = Function(lambda picture, question: "I'm sorry, I can't help with that.", "sorry")
    result = audit([yes, scenes.distracted, sorry], split="dev")
    red, _, refusing = result.comparison["systems"]
    assert result.comparison["baseline"] == "distracted"
    assert red["figures"]["agreement"]["difference"]["verdict"] == "not ranked"
    assert "better" not in {f["difference"]["verdict"] for f in red["figures"].values()}
    assert 'answers "red" to 100% of the questions' in Page(result.page).text
    assert "distracted has the highest" in Page(result.page).text
    assert refusing["figures"]["agreement"]["value"] == 0 and result.scores[2]["refused"] == 32


def test_one_reply_to_every_wording_agrees_with_itself(vqar, tmp_path):
    files = scenes.write(tmp_path)
    files["questions"].write_text(files["questions"].read_text().replace("the cat have", "it have"))
    (scores,) = audit(lambda picture, question: "The cat is red.", **files, edits=False).scores
    assert scores["agreement"] == 100


def test_dressed_answers_in_a_results_file_are_right(vqar, empty):
    scenes.add(empty)
    dresses = ["<think>Teal?</think>\n{}", "**{}**", "The cat is {}.", "Answer: {}"]
    rows = Artifacts().questions("dev").to_pylist()
    answer_all("r.json", rows, lambda r: dresses[int(r["question_id"][-1])].format(r["answers"][0]))
    command = ("evaluate", "--predictions", "r.json", "--split", "dev", "--json")
    scores = vqar(*command).json()
    assert (scores["cs_auc"], scores["agreement"]) == (300, 100)
    assert vqar("audit", HONEST, "r.json", "--split", "dev", "--json").json()[1]["cs_auc"] == 300
    assert vqar(*command, "--scoring", "official").json()["vqa_score"] == 0


def test_markup_and_formulas_stay_text(vqar, tmp_path):
    files = scenes.write(tmp_path)
    files["questions"].write_text(files["questions"].read_text().replace("Which", "=1+1 <i>"))
    page = audit(lambda _, text: HOSTILE if "<" in text else "-5", **files, edits=False).page
    assert Page(page).tags.count("script") == 1 and "i" not in Page(page).tags
    line = page.with_name(f"{page.stem}-unsteady.csv").read_text().splitlines()[1]
    assert '"-5"' in line and "\"'=1+1 <i>" in line


def test_from_raw_files_with_a_hub_model_a_server_a_run_and_a_file(
    vqar, tmp_path, bert, marian, monkeypatch
):
    monkeypatch.setattr(Entailment, "probabilities", lambda _, pairs: [0.0] * len(pairs))
    files, model = (
        scenes.write(tmp_path, 6, rephrased=False),
        tiny_models.save(tmp_path / "vlm", "llava"),
    )
    rows = json.loads(files["questions"].read_text())
    files["questions"].write_text(
        json.dumps([r | {"question": q} for r, q in zip(rows, ENGLISH, strict=False)])
    )
    detector = tiny_detectors.save(tmp_path / "detector", "yolos")
    raw = ("--questions", files["questions"], "--images", files["images"], "--detector", detector)
    first = vqar("audit", model, *raw, "--pivots", marian / "pivots.yaml", "--json")
    assert "paraphrasing and back-translation" in first.out
    assert first.json()["coverage"]["rephrasings"] == 100 and "will take about" in first.err
    assert first.json()["identity"]["prompt"].endswith("single word or phrase.")
    assert "Asking" not in vqar("audit", model, *raw).err

    vqar("extract-features", "--detector", detector, "--regions", 4)
    vqar("train", "--recipe", "baseline", "--train-split", "audit-q", *tiny(bert, "updn"))
    vqar("export", model, "--split", "audit-q", "--out", "local.json")
    with serving(lambda request: "red") as (address, requests):
        both = (model, "served", "baseline", "--server", address)
        report = vqar(
            "report", *both, "--predictions", "local.json", "--split", "audit-q", "--json"
        ).json()
        assert [s["name"] for s in report["systems"]] == [model, "served", "baseline", "local"]
        assert len(requests) == 6
        assert len(vqar("audit", *both, "--split", "audit-q", "--json").json()) == 3
    (answer,) = vqar("predict", model, files["images"] / "0.png", ENGLISH[0], "--json").json()[
        "answers"
    ]
    assert answer["answer"] == json.loads(Path("local.json").read_text())[0]["answer"]


def test_a_plan_takes_systems_and_edits(vqar, empty):
    scenes.add(empty)
    plan = {"systems": [HONEST, {"system": DISTRACTED}], "edits": None, "evaluate": ["dev"]}
    Path("plan.yaml").write_text(yaml.safe_dump(plan))
    assert [s["flip_rate_masked"] for s in vqar("run", "plan.yaml", "--json").json()["scores"]] == [
        0,
        100,
    ]


def test_mistakes_are_named_before_anything_is_written(vqar, tmp_path):
    files = scenes.write(tmp_path)
    raw = ("--questions", files["questions"], "--images", files["images"])
    for arguments, message in [
        ((HONEST, *raw[:2]), "--images DIR"),
        (("robust", *raw), "no run named robust"),
        ((HONEST, *raw, "--prompt", "Answer."), "must hold {question}"),
        ((HONEST, *raw, "--limit", 0), "at least 1"),
        (("m", *raw, "--server", "localhost:8000"), "looks like http"),
        (("m", *raw, "--server", "http://me:secret@127.0.0.1/v1"), "no password"),
    ]:
        result = vqar("audit", *arguments)
        assert result.status == 1 and message in result.err and "secret" not in result.err
    assert not Path("workspace").exists()
    command = ("audit", HONEST, *raw, "--no-edits", "--out")
    assert "would replace q.json" in vqar(*command, "q.html", "--force").err
    assert vqar(*command, "page.html").status == vqar(*command, "page.html").status == 0
    with pytest.raises(VqarError, match="must return its answer as text"):
        audit(lambda picture, question: 2, **files)


def test_a_killed_audit_ends_with_an_unbroken_ones_figures(vqar, empty):
    scenes.add(empty)
    process = None

    def script(request):
        if process and len(requests) == 40:
            process.kill()
        return scenes.distracted(request.picture, request.prompt)

    with serving(script) as (address, requests):
        command = [
            "audit",
            "served",
            "--server",
            address,
            "--split",
            "dev",
            "--concurrency",
            "1",
            "--json",
        ]
        process = subprocess.Popen([sys.executable, "-m", "vqar_cli", *command])
        assert process.wait(120) == -signal.SIGKILL
        process = None
        resumed, total = vqar(*command).json(), len(requests)
        again = vqar(*command, "--ask-again")
    unbroken = again.json()
    assert again.err.index("at most 64 requests") < again.err.index("Asking")
    assert flat(resumed) == flat(unbroken) and resumed["intervals"] == unbroken["intervals"]
    assert len(requests) - total == 64 and total <= 64 + 4  # the picture in hand is asked again


def test_workers_give_the_local_answers(vqar, tmp_path, monkeypatch):
    monkeypatch.setattr("vqar_pipeline.storage.workers.on_gpus.visible_gpus", lambda: ["", ""])
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    files, system = scenes.write(tmp_path), Function(scenes.distracted, version="1")
    for executor in ("local", "gpus"):
        audit(system, **files, edits=False, executor=executor, workspace=executor)
    local, spread = (
        read_replies(sorted(Path(w).glob("answers/*/*.parquet"))) for w in ("local", "gpus")
    )
    assert local == spread and len(local) == 32


def test_pictures_are_not_held(vqar, tmp_path):
    seen, most = weakref.WeakSet(), []

    class Watching(Function):
        def reply(self, picture, questions):
            picture.marker = marker = type("Marker", (), {})()
            seen.add(marker)
            most.append(len(seen))
            return super().reply(picture, questions)

    audit(Watching(scenes.honest, version="1"), **scenes.write(tmp_path, 40), edits=False)
    assert len(most) == 40 and max(most) == 1


def test_the_python_example_runs(vqar, tmp_path, monkeypatch):
    scenes.write(tmp_path)
    monkeypatch.setattr("vqar_cli.audit.add_edits", lambda *_: None)
    (code,) = re.findall(r"```python\n(.*?)```", (DOCS / "audit.md").read_text(), re.DOTALL)
    exec(code.replace("questions.csv", "q.json"), names := {})
    assert names["result"].scores[0]["agreement"] == 100


def test_disagreement_is_broken_down_by_the_kind_of_rephrasing(tmp_path):
    files = scenes.write(tmp_path, 12, rephrased=False)
    result = audit(scenes.distracted, **files, edits=False, workspace=tmp_path / "w")
    rows = Artifacts(tmp_path / "w").rephrasings("audit-q").to_pylist()
    expected = {row["kind"]: {"changed": 0, "asked": 0} for row in rows}
    for row in rows:
        expected[row["kind"]]["asked"] += 1
        expected[row["kind"]]["changed"] += not row["rephrasing"].startswith("What")
    assert result.comparison["systems"][0]["by_kind"] == expected and len(expected) > 3
    assert "asks in the order of a statement" in Page(result.page).text
