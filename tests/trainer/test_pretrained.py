"""LoRA on tiny checkpoints, against transformers' and peft's own ways."""

import json
import re
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers as hf
from peft import PeftModel
from PIL import Image

from tests import scenes, tiny_models, toy
from tests.pipeline.test_published_sets import PETS, embedded, write
from vqar_cli.mend import mend
from vqar_pipeline.artifacts.answers import Reply
from vqar_pipeline.artifacts.split import Split
from vqar_pipeline.core.processes import Processes
from vqar_pipeline.errors import VqarError
from vqar_pipeline.language.prompts import CHOOSE
from vqar_pipeline.stages.edit_images import EditConfig, edit_images
from vqar_pipeline.stages.import_questions import ImportConfig, import_questions
from vqar_pipeline.workspace import Workspace
from vqar_trainer.data.samplers import Rows, together_by_image
from vqar_trainer.runs.resolve import resolve
from vqar_trainer.runs.tensor_files import read_tensors
from vqar_trainer.systems.hub.generator import Generator
from vqar_trainer.training.pretrained import Pretrained, comparison, grid, pictures
from vqar_trainer.training.train import assemble, train
from vqar_trainer.training.updater import Updater

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
SMALL = {"precision": "float32", "device": "cpu", "batch_size": 12, "steps": 3}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    return lambda k: str(root / k) if (root / k).exists() else tiny_models.save(root / k, k)


def scenes_in(folder, bert, **options):
    workspace = Workspace(folder / "workspace")
    scenes.add(workspace, "train", **options)
    toy.add_translations(workspace, "train", lambda _: [])
    toy.build_rephrase(workspace, "train", toy.RephraseConfig(encoder=bert, entailment=None))
    toy.build_similar(workspace, "train", toy.SimilarConfig(encoder=bert, threshold=0.5))
    edit_images(workspace, "train", EditConfig())
    return workspace


@pytest.fixture(scope="module")
def made(tmp_path_factory, bert):
    return scenes_in(tmp_path_factory.mktemp("scenes"), bert)


@pytest.fixture
def space(made, tmp_path):
    return Workspace(shutil.copytree(made.root, tmp_path / "workspace"))


def set_up(workspace, model, recipe="baseline", **options):
    config = resolve(workspace, recipe, SMALL | {"model": model} | options)
    processes = Processes(config.device)
    pretrained = Pretrained(config, Split(workspace, "train"), processes)
    updater = assemble(config, pretrained.questions, pretrained.lora, processes)
    torch.manual_seed(0)
    for parameter in pretrained.lora.model.parameters():  # half of them start at zero
        parameter.data.copy_(torch.randn(parameter.shape) * 0.05)
    return pretrained, updater


def gradients(updater):
    updater.optimiser.inner.zero_grad()
    figures = updater.gradients(next(updater.steps()))
    losses = {k: v.item() for k, v in figures.items() if k.startswith("loss/")}
    return losses, torch.cat([p.grad.flatten() for p in updater.objective.model.parameters()])


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kind", tiny_models.GENERATORS)
def test_the_loss_and_gradients_are_transformers_own(space, saved, kind, device):
    pretrained, updater = set_up(space, saved(kind), batches="rephrase", device=device)
    generator, questions = pretrained.generator, pretrained.questions
    assert bool(generator.picture_ends) == (kind != "paligemma")
    losses, ours = gradients(updater)

    updater.optimiser.inner.zero_grad()
    (step,), total, count = next(updater.steps()), 0, 0
    for row, place, question in zip(
        step.inputs.rows, step.inputs.pictures, step.rows.questions, strict=True
    ):
        answer, picture = questions.answers[question], questions.pictures[place][1].open()
        if kind == "paligemma":
            inputs = generator.processor(picture, row.text, suffix=answer, return_tensors="pt")
        else:
            inputs = generator.inputs_for(picture, f"{row.text}{answer}</s>")
            inputs["labels"] = inputs["input_ids"].clone()
            inputs["labels"][:, : -len(answer) - 1] = -100  # a token for each letter, and the end
        total += generator.model(**inputs.to(device)).loss * (len(answer) + 1)
        count += len(answer) + 1
    (total / count).backward()
    theirs = torch.cat([p.grad.flatten() for p in updater.objective.model.parameters()])
    assert losses["loss/cross_entropy"] == pytest.approx(total.item() / count, rel=1e-4)
    assert (ours - theirs).norm() < 2e-3 * theirs.norm()


def trls_loss(pretrained, step, folder):
    """Of the same rows, through its own collator. What follows the end token is not taught."""
    from datasets import Dataset
    from trl import SFTConfig, SFTTrainer

    generator, questions = pretrained.generator, pretrained.questions
    texts = pretrained.lora.corpus.texts.take(step.rows.wordings).to_pylist()
    rows = [
        {
            "images": [questions.pictures[place][1].open()],
            "prompt": [{"role": "user", "content": generator.prompt_for(text)}],
            "completion": [{"role": "assistant", "content": questions.answers[question]}],
        }
        for text, place, question in zip(
            texts, step.inputs.pictures, step.rows.questions, strict=True
        )
    ]
    config = SFTConfig(
        folder,
        use_cpu=True,
        bf16=False,
        max_length=None,
        activation_checkpointing=False,
        report_to=[],
    )
    data = Dataset.from_list(rows)
    trainer = SFTTrainer(generator.model, config, None, data, None, generator.processor)
    batch = trainer.data_collator(rows)
    ends = torch.isin(batch["labels"], torch.tensor([*pretrained.lora._end_marks])).int()
    batch["labels"][ends.cumsum(1) > ends] = -100
    return trainer.compute_loss(generator.model, batch)


@pytest.mark.parametrize("kind", ["smolvlm", "llava", "qwen2_5_vl"])
def test_baselines_loss_and_gradients_are_trls(space, saved, kind, tmp_path):
    model = shutil.copytree(saved(kind), tmp_path / kind)
    template = (path := model / "chat_template.jinja").read_text()
    # TRL needs a template that writes the start token, and starts an answer as its prompt does.
    path.write_text("<s>" + template.replace("A:", "assistant: "))
    pretrained, updater = set_up(space, str(model))
    losses, ours = gradients(updater)
    updater.optimiser.inner.zero_grad()
    (loss := trls_loss(pretrained, next(updater.steps())[0], str(tmp_path))).backward()
    theirs = torch.cat([p.grad.flatten() for p in updater.objective.model.parameters()])
    assert losses["loss/cross_entropy"] == pytest.approx(loss.item(), rel=1e-4)
    assert (ours - theirs).norm() < 2e-3 * theirs.norm()


@pytest.mark.parametrize(
    "recipe",
    [
        "robust",
        "adversarial-rephrase",
        "adversarial-similar-stats",
        "mixup-text-replace-background",
    ],
)
def test_each_method_acts_and_the_shared_route_is_the_plain_one(space, saved, recipe):
    pretrained, updater = set_up(space, saved("smolvlm"), recipe)
    figures = updater.gradients(next(updater.steps()))
    assert all(figures[f"touched/{method.name}"] > 0 for method in updater.objective.methods)
    losses, shared = gradients(updater)
    assert all(value > 0 for value in losses.values()) and len(losses) > 1
    pretrained.generator.picture_ends = None
    again, plain = gradients(updater)
    assert (
        again == pytest.approx(losses, rel=1e-3) and (shared - plain).norm() < 2e-3 * plain.norm()
    )


@pytest.mark.parametrize("kind", ["smolvlm", "llava", "qwen2_5_vl"])
def test_self_critical_is_its_formula_on_the_whole_model(space, saved, kind):
    methods = {"self-critical": {"critic_from": 0, "rivals": 2, "hinge": False, "cued_only": True}}
    pretrained, updater = set_up(space, saved(kind), methods=methods, batch_size=2)
    generator, questions, (step,) = (
        pretrained.generator,
        pretrained.questions,
        next(updater.steps()),
    )
    losses = updater.objective(step)
    present, cues = pretrained.lora.regions(step, np.arange(2))
    vectors, given, influence, critic = generator.model.get_output_embeddings().weight, [], 0, 0

    def watch(_, __, inputs):
        given.append(inputs["inputs_embeds"].requires_grad_())

    def slope(score):
        return torch.autograd.grad(score, given[-1], retain_graph=True)[0][0, : len(own)].sum(-1)

    for row, place, own, seen in zip(
        step.inputs.rows, step.inputs.pictures, cues, present, strict=True
    ):
        answer = generator.tokenizer.decode(row.answer)
        inputs = generator.inputs_for(questions.pictures[place][1].open(), row.text + answer)
        with generator.model.get_decoder().register_forward_pre_hook(watch, with_kwargs=True):
            scores = generator.model(**inputs).logits[0, -len(row.answer) - 1 : -1].log_softmax(-1)
        right = slope(scores[range(len(row.answer)), row.answer].sum())
        best = max(own.nonzero()[:, 0], key=lambda i: right[i])
        influence += (right[seen & ~own] - right[best]).relu().sum() / 2
        for rival in scores[0].topk(2).indices:
            if scores[0, rival] > scores[0, row.answer[0]]:
                distance = 1 - torch.cosine_similarity(vectors[rival], vectors[row.answer[0]], 0)
                critic += distance * (slope(scores[0, rival]) - right)[best] / 2
    for name, value in {"influence": influence, "critic": critic}.items():
        assert value and losses[f"self-critical/{name}"].item() == pytest.approx(
            value.item(), rel=2e-3
        )
        (gradient,) = torch.autograd.grad(
            losses[f"self-critical/{name}"], [*updater.objective.model.parameters()][:1], None, True
        )
        assert gradient.any()


@pytest.mark.parametrize("kind", ["smolvlm", "llava", "qwen2_5_vl"])
def test_the_tokens_on_a_box_are_those_that_its_pixels_change_most(space, saved, kind):
    generator, size = set_up(space, saved(kind))[0].generator, (120, 90)
    plain = Image.new("RGB", size, "grey")
    for name, weight in generator.model.named_parameters():  # so that each token is its patch's
        if re.search(r"vis.*attn\.(out_)?proj", name):
            weight.data.zero_()
    for box in [(22, 5, 40, 20), (80, 5, 98, 20), (22, 70, 40, 85)]:
        painted = plain.copy()
        painted.paste("red", box)
        before, after = generator.encode(plain), generator.encode(painted)
        present, related = grid.tokens_on(generator, before, size, [box])
        change = (after.embeddings - before.embeddings).norm(dim=1) * present
        assert related[change.argmax()] and related.sum() <= present.sum() / 2


def test_self_critical_is_refused_where_the_tokens_are_out_of_reach(space, saved):
    with pytest.raises(VqarError, match="method self-critical needs visual tokens"):
        set_up(space, saved("paligemma"), methods=["self-critical"])


def test_accumulated_passes_give_the_whole_batchs_gradients(space, saved):
    (whole, first), (parts, second) = (
        gradients(set_up(space, saved("llava"), "robust", accumulate=passes)[1])
        for passes in (1, 3)
    )
    assert parts == pytest.approx(whole, rel=1e-4) and (first - second).norm() < 1e-3 * first.norm()


def test_tokens_are_stored_once_or_encoded_where_they_do_not_fit(space, saved, monkeypatch, capsys):
    calls, encode = [], Generator.encode
    monkeypatch.setattr(Generator, "encode", lambda *a: calls.append(1) or encode(*a))
    with monkeypatch.context() as full:
        full.setattr(pictures.shutil, "disk_usage", lambda _: SimpleNamespace(free=10))
        _, on_the_fly = gradients(set_up(space, saved("smolvlm"), "robust")[1])
    assert (
        "each step encodes its own" in capsys.readouterr().err
        and not (space.root / "tokens").exists()
    )
    set_up(space, saved("smolvlm"), "robust")
    calls.clear()
    _, stored = gradients(set_up(space, saved("smolvlm"), "robust")[1])
    assert not calls and torch.allclose(stored, on_the_fly, atol=1e-5)

    set_up(space, saved("smolvlm"), architecture={"processor": {"do_image_splitting": False}})
    assert calls and len(list(space.root.glob("tokens/*"))) == 2
    for path in space.root.glob("tokens/*/*.safetensors"):
        data = path.read_bytes()
        start = 8 + int.from_bytes(data[:8], "little")
        path.write_bytes(data[:start] + bytes(len(data) - start))
    with pytest.raises(VqarError, match="is damaged"):
        gradients(set_up(space, saved("smolvlm"))[1])


@pytest.mark.parametrize("kind", ["smolvlm", "llava-mistral", "qwen2_5_vl"])
def test_stored_tokens_give_the_pictures_answers(space, saved, kind):
    pretrained, _ = set_up(space, saved(kind))
    generator, asked = pretrained.generator, [text.format("cat") for text in toy.WORDINGS]
    for key, picture in pretrained.questions.pictures[:3]:
        assert generator.reply(generator.stored(key), asked) == generator.reply(
            picture.open(), asked
        )


def test_plain_peft_loads_the_run_and_only_the_language_model_is_adapted(space, saved):
    run = mend(saved("llava"), workspace=space, learning_rate=0.05, **SMALL)
    weights = read_tensors(run.weights)[0]
    assert all("language_model" in name for name in weights)
    base = hf.AutoModelForImageTextToText.from_pretrained(saved("llava"))
    loaded = dict(PeftModel.from_pretrained(base, run.path).named_parameters())
    for name, value in weights.items():
        assert value.any() and torch.equal(
            loaded[name.replace(".weight", ".default.weight")], value
        )
    assert json.loads((run.path / "adapter_config.json").read_text())[
        "base_model_name_or_path"
    ] == saved("llava")


def test_a_killed_run_ends_with_an_unbroken_ones_weights(space, saved, monkeypatch):
    options = SMALL | {"model": saved("smolvlm"), "steps": 4, "checkpoint_seconds": 0}
    config = resolve(space, "adversarial-rephrase", options)
    whole, update = train(space, "whole", config), Updater.update

    def dying(self, passes):
        if passes[0].number == 2:
            raise KeyboardInterrupt
        return update(self, passes)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Updater, "update", dying)
        train(space, "broken", config)
    assert train(space, "broken", config).fingerprint == whole.fingerprint


def always_reply(monkeypatch, reply_to):
    def replies(self, asked):
        return [[Reply(reply_to(text)) for text in own] for _, own in asked]

    monkeypatch.setattr(Generator, "reply_to_many", replies)


def test_without_answers_it_is_taught_its_own_to_the_original(tmp_path, bert, saved, monkeypatch):
    workspace = scenes_in(tmp_path, bert, answers=False)
    with pytest.raises(VqarError, match="use the recipe robust"):
        set_up(workspace, saved("smolvlm"))

    always_reply(monkeypatch, lambda text: f"Said {len(text)}.")
    questions = set_up(workspace, saved("smolvlm"), "robust")[0].questions
    assert set(questions.answers) == {f"Said {len(toy.WORDINGS[0].format('cat'))}."}
    assert questions.self_taught == len(questions.table) == 32


@pytest.mark.parametrize(
    ("reply", "taught"), [("Maybe.", "Red."), ("maybe", "red"), ("7.", "red.")]
)
def test_answers_are_taught_in_the_models_own_manner(space, saved, monkeypatch, reply, taught):
    always_reply(monkeypatch, lambda _: reply)
    assert set_up(space, saved("smolvlm"))[0].questions.answers[0] == taught


def test_the_anchor_is_the_first_token_of_the_frozen_reply(space, saved, monkeypatch):
    always_reply(monkeypatch, lambda _: "Maybe")
    pretrained, updater = set_up(space, saved("smolvlm"), methods={"anchor": {"weight": 3}})
    losses = updater.objective(step := next(updater.steps())[0])
    first = pretrained.generator.tokenizer.convert_tokens_to_ids("M")
    expected = -3 * step.logits[:, 0].log_softmax(-1)[:, first].mean()
    assert losses["anchor/cross_entropy"].item() == pytest.approx(expected.item(), rel=1e-5)
    assert "Maybe" not in pretrained.questions.answers


def test_a_generator_is_taught_the_letter_under_every_wording(tmp_path, saved, monkeypatch):
    always_reply(monkeypatch, lambda _: "Answer: C")
    rows = [{"image": embedded(1), "question": "Is it red?", "choices": PETS, "answer": 1}]
    config = ImportConfig(questions=write(tmp_path / "q.parquet", rows))
    import_questions(workspace := Workspace(tmp_path / "workspace"), "train", config)
    pretrained, updater = set_up(workspace, saved("smolvlm"), methods={"recast": {"share": 0.5}})
    updater.objective(step := next(updater.steps())[0])
    assert (
        pretrained.questions.answers == ["Answer: B"]
        and len({row.text for row in step.inputs.rows}) > 1
    )
    assert all(f"\nA. cat\nB. dog\nC. fish\n{CHOOSE}" in row.text for row in step.inputs.rows)


def test_held_out_and_unreadable_images_are_not_trained_on(tmp_path, bert, saved):
    workspace = scenes_in(tmp_path, bert, count=14)
    (tmp_path / "photos" / "3.png").write_bytes(b"no picture")
    run = mend(saved("smolvlm"), "baseline", workspace=workspace, **SMALL)
    summary = run.stamp().summary
    held_out = {*Split(workspace, summary["held_out"]["split"]).images.ids}
    assert len(held_out) == 2 and summary["held_out"]["figures"].keys() >= {
        "vqa_score",
        "agreement",
    }
    assert {*run.trained_on()["image_id"].to_pylist()} == {
        f"{n}.png" for n in range(14)
    } - held_out - {"3.png"}


@pytest.mark.parametrize(
    ("model", "recipe", "message"),
    [
        ("llava", "villa", "method villa, as the recipe villa sets it, does not work.*baseline"),
        ("llava", "mixup-both", "method mixup"),
        ("llava", "blind", "`blind` does not go"),
        ("blip", "baseline", "is a BlipForQuestionAnswering"),
    ],
)
def test_what_a_model_cannot_serve_is_refused_before_any_work(space, saved, model, recipe, message):
    before = toy.snapshot(space.root)
    with pytest.raises(VqarError, match=message):
        mend(saved(model), recipe, workspace=space, **SMALL)
    assert toy.snapshot(space.root) == before


def test_the_verdict_says_plainly_when_it_got_worse():
    count = 60
    questions = SimpleNamespace(
        rule="vqa",
        clusters=np.arange(count),
        is_original=np.ones(count, bool),
        split=SimpleNamespace(name="s"),
    )
    half, full = np.arange(count) % 2.0, np.ones(count)

    def said(before, after):
        outcomes = (SimpleNamespace(values=values) for values in (before, after))
        return comparison.verdict(comparison.compare(questions, *outcomes))

    assert (
        said({"vqa_score": full, "agreement": half}, {"vqa_score": half, "agreement": full})
        == "The model got worse in: VQA score."
    )
    assert said({"flip_rate_swapped": full}, {"flip_rate_swapped": half}).startswith(
        "The model got better"
    )
    assert said({"agreement": half}, {"agreement": half[::-1]}) == "No figure changed beyond noise."


@pytest.mark.parametrize("seed", range(5))
def test_bringing_an_images_groups_together_loses_none(seed):
    rng = np.random.default_rng(seed)
    images, sizes = rng.integers(6, size=50), rng.integers(1, 4, 50)
    rows = Rows(np.repeat(rng.permutation(50), sizes), np.arange(sizes.sum()), sizes)
    found = together_by_image(rows, images, rng)
    assert sorted(zip(found.wordings, found.questions, strict=True)) == list(
        zip(rows.wordings, rows.questions, strict=True)
    )
    assert not found.varies(found.questions).any()
    assert (np.diff(images[found.questions]) != 0).sum() < 50 / 4 + 6
