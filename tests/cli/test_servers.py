"""Served models: a real server, and one that fails on cue."""

import os
import socket
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import pytest
from PIL import Image

from tests import scenes, tiny_models, toy
from tests.scripted_server import completion, serving
from vqar_pipeline.artifacts.answers import read_replies
from vqar_pipeline.language import chat_server

KEY = "sk-not-a-real-key"


@pytest.fixture
def evaluate(vqar, empty, monkeypatch):
    scenes.add(empty, count=4)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)

    def run(address, *options, name="served"):
        return vqar("evaluate", name, "--server", address, "--split", "dev", "--json", *options)

    return run


def honest(request):
    return scenes.honest(request.picture, request.prompt)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.mark.parametrize("fault", [(429, {}), (500, {}), "hang", "", {"choices": []}], ids=str)
def test_a_fault_that_passes_costs_no_answer(evaluate, fault):
    def script(request):
        if len(requests) in (2, 9):
            return time.sleep(2) or "late" if fault == "hang" else fault
        return honest(request)

    with serving(script) as (address, requests):
        scores = evaluate(address, "--timeout", 1, "--concurrency", 1).json()
    assert (scores["cs_auc"], scores["blank"], len(requests)) == (300, 0, 18)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ((429, {}), "Lower --concurrency"),
        ((500, {"error": {"message": f"bad {KEY}"}}), "would not answer for served"),
        ((401, {"error": {"message": f"bad {KEY}"}}), "refuses the key in OPENAI_API_KEY"),
        ({"choices": []}, "sent no answer"),
    ],
    ids=str,
)
def test_a_fault_that_stays_stops_and_is_never_a_wrong_answer(evaluate, empty, fault, message):
    broken = True
    with serving(lambda r: fault if broken and len(requests) > 6 else honest(r)) as (
        address,
        requests,
    ):
        result = evaluate(address, "--concurrency", 1)
        assert result.status == 1 and message in result.err and KEY not in result.err
        broken, before = False, len(requests)
        assert evaluate(address).json()["cs_auc"] == 300 and len(requests) - before == 10
    assert {request.key for request in requests} == {KEY}
    assert not any(KEY.encode() in data for data in toy.snapshot(empty.root).values() if data)


def test_a_server_that_is_down_or_hangs_gets_one_message(evaluate, empty, monkeypatch):
    monkeypatch.setattr(chat_server, "RETRIES", 0)
    assert "cannot be reached" in evaluate(f"http://127.0.0.1:{free_port()}").err
    with serving(lambda request: time.sleep(1) or "late") as (address, _):
        assert "did not answer in 0.1 seconds" in evaluate(address, "--timeout", 0.1).err
    assert not list(empty.root.glob("answers/*/*.parquet"))


def test_cut_off_and_empty_replies_are_counted(evaluate):
    replies = {
        "What is": completion(None, "length", reasoning_content="Let me think"),
        "Which c": completion("I see a small block of", "length"),
    }

    def script(request):
        return "" if "have" in request.prompt else replies.get(request.prompt[:7], honest(request))

    with serving(script) as (address, requests):
        scores = evaluate(address, "--max-new-tokens", 5).json()
    assert [scores[key] for key in ("vqa_score", "agreement", "cut_off", "blank")] == [100, 0, 8, 8]
    assert {(r.body["max_tokens"], r.body["temperature"]) for r in requests} == {(5, 0)}


def test_settings_that_a_reasoning_model_refuses_are_replaced(evaluate):
    def script(request):
        refused = sorted(request.body.keys() & {"temperature", "max_tokens"})
        return (400, {"error": {"param": refused[0]}}) if refused else honest(request)

    with serving(script) as (address, requests):
        result = evaluate(address, "--max-new-tokens", 900)
    assert result.json()["vqa_score"] == 100 and "refuses greedy decoding" in result.err
    assert requests[-1].body["max_completion_tokens"] == 900


def test_the_server_gets_the_picture_upright_and_on_white(vqar):
    picture, turned = Image.new("RGBA", (40, 20), (0, 0, 0, 0)), Image.Exif()
    turned[0x0112] = 6
    picture.save("photo.png", exif=turned)
    with serving(lambda request: "**White**") as (address, requests):
        said = vqar("predict", f"served@{address}", "photo.png", "What color?", "--json").json()
    ((seen, *_),) = requests
    assert (seen.size, seen.getpixel((0, 0)), dict(seen.getexif())) == ((20, 40), (255,) * 3, {})
    assert said["answers"][0]["answer"] == "White"


def test_transformers_serve_gives_the_local_models_answers(vqar, evaluate, empty):
    model, port = tiny_models.save(Path.cwd() / "model", "llava"), free_port()
    command = [Path(sys.executable).with_name("transformers"), "serve", model, "--dtype", "float32"]
    command += ["--device", "cpu", "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(command, env=os.environ | {"HF_HUB_OFFLINE": "1"}) as process:
        try:
            options = ("--max-new-tokens", 8, "--precision", "float32", "--device", "cpu")
            assert vqar("evaluate", model, "--split", "dev", *options).status == 0
            for _ in range(600):
                with socket.socket() as probe:
                    if process.poll() is not None or not probe.connect_ex(("127.0.0.1", port)):
                        break
                time.sleep(0.2)
            evaluate(f"http://127.0.0.1:{port}", *options, name=model).json()
        finally:
            process.terminate()
    first, second = (
        read_replies(sorted(f.glob("*.parquet"))) for f in empty.root.glob("answers/*")
    )
    texts = [{key: reply.text.strip() for key, reply in each.items()} for each in (first, second)]
    assert texts[0] == texts[1] and len(Counter(texts[0].values())) > 4
