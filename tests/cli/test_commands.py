import json
import os
import re
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread

import pytest
import yaml

from tests import toy
from vqar_trainer import recipes

DOCS = Path(__file__).parents[2] / "docs"


def tiny(bert, model="mmt-small"):
    settings = toy.options(bert, model)
    return [
        part for key, value in settings.items() for part in ("--set", f"{key}={json.dumps(value)}")
    ]


def states(vqar):
    return {entry["artifact"]: entry["state"] for entry in vqar("status", "--json").json()}


@pytest.mark.parametrize("arguments", [["--help"], ["train", "--help"], ["status"], ["recipes"]])
def test_light_commands_import_no_torch(workspace, tmp_path, arguments):
    command = [sys.executable, "-X", "importtime", "-m", "vqar_cli", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert result.returncode == 0 and "typer" in imported and "torch" not in imported


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("import-questions absent.json", "absent.json does not exist"),
        ("import-questions broken.json", "broken.json is not valid JSON"),
        ("extract-features", "vqar import-questions FILE --split train --images DIR"),
        ("extract-features --regions 0", "`regions` is 0"),
        ("back-translate", "vqar import-questions FILE --split train"),
        ("build-batches --mode similar --threshold 2", "`threshold` is 2.0"),
        ("build-batches --mode rephrase --exact", "--exact goes with --mode similar"),
        ("index-overlap", "vqar import-questions"),
        ("import-features absent.tsv", "absent.tsv does not exist"),
        ("import-features broken.json", "no features in a known layout"),
        ("import-questions broken.json --column colour=x", "columns.colour"),
        ("download vqa-v9", "no data set named"),
        ("export --out set", "vqar import-questions"),
        ("export --out set --format evalai", "A system goes with"),
        ("split", "vqar import-questions"),
        ("train", "vqar import-questions"),
        ("train --set steps", "KEY=VALUE"),
        ("train --set methods=3", "`methods` is 3"),
        ("train --name ../up", "cannot name"),
        ("train --model big", "no model named big"),
        ("evaluate --split dev", "Name a system"),
        ("report", "has no data"),
        ("predict run broken.json Why?", "Could not read the image"),
        ("evaluate absent --split dev", "no run named absent"),
        ("run broken.json", "not valid YAML"),
        ("run laptop", "needs --data"),
        ("run laptop --data .", "train_questions.json does not exist"),
        ("run vqa-v2 --data .", "train2014_questions.json does not exist"),
        ("status -w broken.json", "is a file"),
        ("recipes absent", "nor one of the recipes"),
    ],
)
def test_bad_input_gets_one_message_and_changes_nothing(vqar, tmp_path, command, message):
    (tmp_path / "broken.json").write_text('{"questions": [')
    result = vqar(*command.split())
    assert (result.status, result.out) == (1, "")
    assert result.err.count("Error: ") == 1 and message in result.err
    assert [path.name for path in tmp_path.iterdir()] == ["broken.json"]


def test_a_failed_download_names_the_alternative(workspace, bert, tmp_path):
    class Refusing(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(403)

        do_HEAD = do_GET

    before = toy.snapshot(workspace.root)
    with HTTPServer(("127.0.0.1", 0), Refusing) as hub:
        Thread(target=hub.serve_forever, daemon=True).start()
        local = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "no_proxy": "127.0.0.1"}
        result = subprocess.run(
            [
                sys.executable,
                "-m",
                "vqar_cli",
                "back-translate",
                "--split",
                "dev",
                "--encoder",
                bert,
            ],
            env=os.environ | local | {"HF_HOME": str(tmp_path / "hub")},
            capture_output=True,
            text=True,
            cwd=tmp_path,
        )
        hub.shutdown()
    assert result.returncode == 1 and "Traceback" not in result.stderr
    assert "Helsinki-NLP/opus-mt-en-" in result.stderr and "--pivots t5" in result.stderr
    assert toy.snapshot(workspace.root) == before


def test_train_evaluate_and_status(vqar, workspace, bert):
    assert "replacement touched" in vqar("train", "--seed", 3, *tiny(bert)).out
    assert "up to date" in vqar("train", "--name", "robust-seed3").err
    scores = vqar("evaluate", "robust-seed3", "--split", "dev", "--json").json()
    assert scores["questions"] == 60 and list(scores["consensus"]) == ["1", "2", "3", "4"]
    predictions = workspace.run("robust-seed3") / "predictions" / "dev.json"
    table = vqar("evaluate", "--predictions", predictions, "--split", "dev").out
    assert re.search(rf"CS-AUC +{scores['cs_auc']:.2f}", table)
    assert "TRAINED ON 120" in vqar("evaluate", "robust-seed3", "--split", "train").out
    assert {k for k, v in states(vqar).items() if v != "done"} == {
        f"{kind}/dev" for kind in ("paraphrases", "translations", "rephrase", "similar", "overlap")
    } | {"paraphrases/train"}

    assert "up to date" in vqar("build-batches", "--mode", "similar").err
    fewer = ("build-batches", "--mode", "similar", "--per-question", 1)
    assert "per_question was 10, now 1" in vqar(*fewer).err
    assert vqar(*fewer, "--force", "--json").json()["pairs"] == 120
    assert states(vqar)["runs/robust-seed3"] == "done"  # it reads no Similar batches
    vqar("index-overlap", "--score-floor", 0.92, "--force")
    assert states(vqar)["runs/robust-seed3"] == "stale"
    workspace.overlap("train").write_text("cut")
    assert states(vqar)["overlap/train"] == "damaged"


def test_a_recipe_can_be_printed_copied_and_edited(vqar, workspace, bert):
    listing = vqar("recipes").out
    assert all(re.search(rf"^{name} ", listing, re.MULTILINE) for name in recipes.BUILT_IN)
    printed = vqar("recipes", "replace-background").out
    Path("mine.yaml").write_text(printed.replace("regions: background", "share: 0.25"))
    assert (
        vqar(
            "train", "--recipe", "mine.yaml", "--set", "methods.adversarial=false", *tiny(bert)
        ).status
        == 0
    )
    methods = yaml.safe_load((workspace.run("mine") / "config.yaml").read_text())["methods"]
    assert list(methods) == ["replacement"] and methods["replacement"]["share"] == 0.25
    assert (
        vqar("train", "--recipe", workspace.run("mine") / "config.yaml", "--name", "again").status
        == 0
    )
    assert (
        len({(workspace.run(n) / "model.safetensors").read_bytes() for n in ("mine", "again")}) == 1
    )


def test_epochs_on_the_command_line_win_over_a_recipes_steps(vqar, workspace, bert):
    Path("mine.yaml").write_text(json.dumps(toy.options(bert, batch_size=12, steps=4)))
    train = ("train", "--recipe", "mine.yaml", "--epochs", 1.5)
    assert vqar(*train, "--json").json()["steps"] == 15  # of 120 questions
    assert "not in both" in vqar(*train, "--steps", 3).err


def test_the_example_in_the_docs_trains(vqar, workspace, bert):
    page = (DOCS / "extending.md").read_text()
    for name, text in re.findall(r"```(?:python|yaml)\n# (\S+)\n(.*?)```", page, re.DOTALL):
        Path(name).write_text(text)
    train, evaluate = re.findall(r"^vqar (.*)", page, re.MULTILINE)
    small = ("--steps", 30, "--set", f"architecture.text_encoder={bert}")
    assert "drop-regions touched" in vqar(*train.split(), *small).out
    assert "CS-AUC" in vqar(*evaluate.split()).out
    (run,) = workspace.runs()
    first, last = json.loads((workspace.run(run) / "metrics.json").read_text())["training"]
    assert last["loss/drop-regions/bce"] < first["loss/drop-regions/bce"]
    exec(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[-1], names := {})
    assert (names["scores"]["vqa_score"], names["scores"]["agreement"]) == (0, 100)


def test_users_text_never_steers_the_terminal(vqar):
    Path("im").mkdir()
    Path("im/1.jpg").touch()
    for images, status in ((["\x1b[31mred", "1"], 0), (["\x1b[31mred"], 1)):
        Path("q.json").write_text(json.dumps([{"image": i, "question": "Why?"} for i in images]))
        result = vqar("import-questions", "q.json", "--images", "im")
        assert result.status == status and "\x1b" not in result.err and r"\x1b[31m" in result.err
