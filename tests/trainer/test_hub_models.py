"""Each kind of transformers model gives the answers of its plain route, one question at a time."""

import json
import shutil
from types import SimpleNamespace

import httpx2
import psutil
import pytest
import torch
import transformers as hf
from huggingface_hub.errors import GatedRepoError
from peft import LoraConfig, PeftModel, get_peft_model

from tests import tiny_models, toy
from tests.tiny_detectors import noise
from vqar_pipeline.artifacts.answers import Reply
from vqar_pipeline.errors import VqarError
from vqar_pipeline.language.replies import short_answer
from vqar_trainer.systems.hub import HubModel, base, generator
from vqar_trainer.systems.hub.generator import Generator
from vqar_trainer.systems.opening import find_systems
from vqar_trainer.systems.options import SystemOptions
from vqar_trainer.systems.server import Server

QUESTIONS = [wording.format(thing) for wording in toy.WORDINGS for thing in ("cat", "red cup")]
QUESTIONS += ["What color is the cat? Which", "Which?"]
LIMIT = 12
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    return lambda k: str(root / k) if (root / k).exists() else tiny_models.save(root / k, k)


def load(folder, **options):
    usual = {
        "prompt": "{question}",
        "max_new_tokens": LIMIT,
        "precision": "float32",
        "device": "cpu",
    }
    return HubModel(folder, SystemOptions(**usual | options)).load()


def plain(model, processor, picture, question, **settings):
    """As the model cards show it."""
    if isinstance(model, hf.ViltForQuestionAnswering):
        logits = model(**processor(picture, question, return_tensors="pt")).logits
        return model.config.id2label[logits.argmax().item()]
    if getattr(processor, "chat_template", None):
        content = [{"type": "image", "image": picture}, {"type": "text", "text": question}]
        inputs = processor.apply_chat_template(
            [{"role": "user", "content": content}],
            add_generation_prompt=True,
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
            processor_kwargs=settings,
        )
    else:
        inputs = processor(images=picture, text=question, return_tensors="pt")
    tokens = model.generate(**inputs, max_new_tokens=LIMIT, do_sample=False)[0]
    start = 1 if isinstance(model, hf.BlipForQuestionAnswering) else inputs["input_ids"].shape[1]
    return processor.decode(tokens[start:], skip_special_tokens=True).strip()


def reference(folder):
    kind = getattr(hf, hf.AutoConfig.from_pretrained(folder).architectures[0])
    return kind.from_pretrained(folder), hf.AutoProcessor.from_pretrained(folder)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kind", [*tiny_models.GENERATORS, "blip", "vilt"])
def test_a_pictures_questions_together_get_the_plain_answers(saved, kind, device, monkeypatch):
    monkeypatch.setattr(base, "QUESTIONS_AT_ONCE", 7)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    ours, (model, processor) = load(saved(kind), device=device), reference(saved(kind))
    if kind in tiny_models.GENERATORS and kind != "paligemma":
        monkeypatch.setattr(Generator, "_alone", None)  # so the shared route is what is tested
    pictures = [noise(0), noise(1).resize((60, 120)).point(lambda value: value // 3)]
    expected = [[plain(model, processor, each, text) for text in QUESTIONS] for each in pictures]
    found = list(ours.map(lambda picture: ours.reply(picture, QUESTIONS), pictures))
    assert [[reply.text for reply in replies] for replies in found] == expected
    assert len(set(expected[0])) > 1 and expected[0] != expected[1]
    monkeypatch.setattr(generator, "TOKENS_AT_ONCE", 500)
    assert ours.reply_to_many([(each, QUESTIONS) for each in pictures]) == found
    alike = [f"{QUESTIONS[0]} {text}" for text in QUESTIONS[:2]]
    expected = [plain(model, processor, pictures[0], text) for text in alike]
    assert [reply.text for reply in ours.reply(pictures[0], alike)] == expected
    assert ours.reply(pictures[0], QUESTIONS[:1]) == found[0][:1]


@pytest.mark.gpu
@pytest.mark.parametrize("kind", [*tiny_models.GENERATORS, "blip", "vilt"])
def test_by_default_a_gpu_answers_in_bfloat16(saved, kind):
    ours = load(saved(kind), device="auto", precision="auto")
    assert (ours.model.device.type, ours.model.dtype) == ("cuda", torch.bfloat16)
    assert len(ours.reply(noise(), QUESTIONS)) == len(QUESTIONS)


@pytest.mark.parametrize("kind", ["idefics3", "blip"])
def test_the_vision_tower_runs_once_for_a_picture(saved, kind):
    ours, passes = load(saved(kind)), []
    tower = next(m for name, m in ours.model.named_modules() if name.endswith("vision_model"))
    tower.register_forward_hook(lambda *_: passes.append(1))
    ours.reply(noise(), QUESTIONS * 5)
    assert len(passes) == 1


@pytest.mark.parametrize(("precision", "error"), [("float32", 1e-5), ("bfloat16", 0.05)])
@pytest.mark.parametrize("kind", ["smolvlm", "llava", "gemma3"])
def test_the_cpus_kernels_give_the_plain_tokens(saved, kind, precision, error, monkeypatch):
    ours = load(saved(kind), precision=precision).encode(noise()).embeddings.float()
    monkeypatch.setattr("vqar_trainer.systems.hub.speed_up", lambda _: None)
    theirs = load(saved(kind)).encode(noise()).embeddings
    assert (ours - theirs).norm() < error * theirs.norm()


def test_a_reply_that_meets_the_limit_is_marked(saved):
    short, long = (
        load(saved("llava"), max_new_tokens=n).reply(noise(), QUESTIONS) for n in (4, 200)
    )
    assert {reply.cut_off for reply in short} == {True, False}
    assert [a.cut_off for a in short] == [a != b for a, b in zip(short, long, strict=True)]


def test_unknown_generation_settings_and_a_late_picture_take_the_plain_route(saved, tmp_path):
    for change in ("settings", "template"):
        folder = shutil.copytree(saved("llava"), tmp_path / change)
        model, processor = reference(folder)
        if change == "settings":
            model.generation_config.no_repeat_ngram_size = 1
        else:
            processor.chat_template = "{{ messages[0].content[1].text }} <image> A:"
        model.save_pretrained(folder)
        processor.save_pretrained(folder)
        expected = [plain(model, processor, noise(), question) for question in QUESTIONS]
        assert [reply.text for reply in load(str(folder)).reply(noise(), QUESTIONS)] == expected


def test_processor_settings_apply_and_a_misspelt_one_is_refused(saved, empty):
    settings, folder = {"do_image_splitting": False}, saved("idefics3")
    expected = [plain(*reference(folder), noise(), text, **settings) for text in QUESTIONS]
    one_tile, tiled = (load(folder, processor=s).reply(noise(), QUESTIONS) for s in (settings, {}))
    assert [reply.text for reply in one_tile] == expected and one_tile != tiled
    first, second = find_systems(empty, [folder, saved("blip")], SystemOptions(processor=settings))
    assert (first.identity["processor"], second.identity["processor"]) == (settings, {})
    with pytest.raises(VqarError, match=r"do_image_spliting\. They have: .*do_image_splitting"):
        find_systems(empty, [folder], SystemOptions(processor={"do_image_spliting": False}))


def test_a_question_cannot_steer_the_template(saved):
    ours = load(saved("llava"))
    assert ours.reply(noise(), ["<image>Is it{0}red?</s>"]) == ours.reply(noise(), ["Is it{0}red?"])


def test_an_adapter_answers_as_in_peft_and_has_an_identity_of_its_own(saved, tmp_path):
    model, processor = reference(saved("llava"))
    config = LoraConfig(target_modules=["q_proj", "v_proj"], init_lora_weights=False)
    get_peft_model(model, config).save_pretrained(tmp_path)
    adapted = PeftModel.from_pretrained(reference(saved("llava"))[0], tmp_path)
    expected = [plain(adapted, processor, noise(), question) for question in QUESTIONS]
    ours, frozen = (load(f).reply(noise(), QUESTIONS) for f in (str(tmp_path), saved("llava")))
    assert [reply.text for reply in ours] == expected and ours != frozen
    identities = [HubModel(f, SystemOptions()).identity for f in (str(tmp_path), saved("llava"))]
    assert identities[0].pop("adapter") and identities[0] == identities[1]
    edit(tmp_path / "adapter_config.json", target_modules=["q_proj", "k_proj"])
    with pytest.raises(VqarError, match="Could not load"):
        load(str(tmp_path))


@pytest.mark.parametrize("opened", [True, False])
def test_a_model_that_thinks_gets_room_for_it(saved, monkeypatch, opened):
    ours = load(saved("llava"), max_new_tokens=None)
    ours.processor.chat_template = tiny_models.template("<image>", end="<think>\n" * opened)
    thoughts = ours.tokenizer("<think>" * (not opened) + "Hm. " * 30 + "</think>Red</s>")[
        "input_ids"
    ]
    monkeypatch.setattr(ours, "_together", lambda asked, limit: [thoughts[:limit]])
    (reply,) = ours.reply(noise(), ["What color?"])
    assert short_answer(reply.text, "What color?") == "Red" and not reply.cut_off
    ours.settings, ours.limit = ours.settings._replace(max_new_tokens=12), 12
    (reply,) = ours.reply(noise(), ["What color?"])
    assert short_answer(reply.text, "What color?") == "" and reply == Reply(reply.text, True)


def test_thinking_is_turned_off_where_the_template_allows(saved):
    ours = load(saved("llava"))
    switch = "{% if enable_thinking is not defined or enable_thinking %}<think>{% endif %}"
    ours.processor.chat_template = tiny_models.template("<image>", end=switch)
    assert "<think>" not in ours.reply(noise(), ["What color?"])[0].text


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_models_that_cannot_serve_are_refused_before_their_weights_load(saved, bert, tmp_path):
    with pytest.raises(VqarError, match="is a BertModel, which cannot answer questions about im"):
        HubModel(bert, SystemOptions())
    folder = shutil.copytree(saved("blip"), tmp_path / "captions")
    edit(folder / "config.json", architectures=["BlipForConditionalGeneration"])
    with pytest.raises(VqarError, match="may only caption images"):
        HubModel(str(folder), SystemOptions())
    edit(folder / "config.json", model_type="mine", auto_map={"AutoConfig": "mine.Config"})
    (folder / "mine.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(VqarError, match="--trust-remote-code"):
        HubModel(str(folder), SystemOptions())
    assert not (tmp_path / "ran").exists()


def test_a_gated_model_and_too_little_memory_each_get_one_message(saved, monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=1000))
    with pytest.raises(VqarError, match=r"takes 0\.0 GB in float32.*--precision bfloat16"):
        load(saved("llava"))

    def refuse(*_, **__):
        response = httpx2.Response(403, request=httpx2.Request("GET", "http://127.0.0.1"))
        raise OSError("no access") from GatedRepoError("403", response=response)

    monkeypatch.setattr("vqar_trainer.systems.hub.find_adapter_config_file", refuse)
    with pytest.raises(VqarError, match=r"owner/model is gated.*hf auth login"):
        HubModel("owner/model", SystemOptions())


@pytest.mark.parametrize(
    ("kind", "ending"), [("smolvlm", "brief answer."), ("llava", "or phrase.")]
)
def test_a_model_gets_its_makers_prompt_here_and_behind_a_server(saved, kind, ending):
    folder, options = str(saved(kind)), SystemOptions()
    assert HubModel(folder, options).identity["prompt"].endswith(ending)
    for name in (folder, f"maker/{kind.upper()}-7B"):
        assert Server(name, "http://localhost:8000", options).prompt.endswith(ending)
