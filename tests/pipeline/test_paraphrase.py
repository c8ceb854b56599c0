import pyarrow.parquet as pq
import pytest
import torch
import transformers as hf

from tests import tiny_models, toy
from tests.scripted_server import completion, serving
from vqar_pipeline.api import Artifacts
from vqar_pipeline.artifacts.split import Split
from vqar_pipeline.errors import MissingError, StaleError, VqarError
from vqar_pipeline.language import writers
from vqar_pipeline.language.entailment import Entailment
from vqar_pipeline.language.fluency import Fluency
from vqar_pipeline.stages import paraphrase as stage
from vqar_pipeline.stages.build_rephrase import RephraseConfig, build_rephrase
from vqar_pipeline.stages.paraphrase import ParaphraseConfig, paraphrase

QUESTIONS = [
    "What color is the cat?",
    "How many cups are on the table?",
    "Is the man holding a bat?",
    "Is there a dog on the bed?",
    "Why is the road wet?",
]
PLAIN = ParaphraseConfig(chooser=None)


def add(workspace, questions=QUESTIONS):
    rows = [{"question_id": n, "image_id": n, "question": q} for n, q in enumerate(questions)]
    toy.add_split(workspace, "train", [row | {"answers": ["no"]} for row in rows], force=True)
    return Artifacts(workspace.root)


@pytest.fixture(scope="module")
def chat_model(tmp_path_factory):
    folder, tokenizer = tmp_path_factory.mktemp("chat"), tiny_models.tokenizer()
    tokenizer.chat_template = "{% for m in messages %}{{ m.content }}{% endfor %}"
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    config = hf.LlamaConfig(
        vocab_size=len(tokenizer), num_hidden_layers=1, initializer_range=1.0, **sizes
    )
    torch.manual_seed(0)
    for part in (tokenizer, hf.LlamaForCausalLM(config)):
        part.save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="module")
def nli_model(tmp_path_factory, bert):
    folder, labels = tmp_path_factory.mktemp("nli"), dict(enumerate(["ENTAILMENT", "OTHER"]))
    config = hf.AutoConfig.from_pretrained(bert, id2label=labels, initializer_range=0.5)
    torch.manual_seed(0)
    for part in (hf.AutoTokenizer.from_pretrained(bert), hf.BertForSequenceClassification(config)):
        part.save_pretrained(folder)
    return str(folder)


def test_each_question_gets_three_of_different_kinds_without_an_entailment_model(empty, bert):
    artifacts = add(empty)
    with pytest.raises(MissingError, match="vqar paraphrase --split train"):
        build_rephrase(empty, "train", RephraseConfig())
    paraphrase(empty, "train", PLAIN)
    config = RephraseConfig(encoder=bert, entailment="/no/such/model")
    assert build_rephrase(empty, "train", config).summary["share_rephrased"] == 1
    rows = artifacts.rephrasings().to_pylist()
    for question in QUESTIONS:
        own = [row for row in rows if row["question"] == question]
        assert len({row["kind"] for row in own}) == len(own) == 3
    written = {
        (r["candidate"], r["kind"], r["source"]) for r in artifacts.paraphrases().to_pylist()
    }
    assert {(r["rephrasing"], r["kind"], "grammar") for r in rows} <= written


def test_new_questions_top_up_and_other_settings_need_force(empty, monkeypatch):
    artifacts = add(empty, QUESTIONS[:3])
    first = paraphrase(empty, "train", PLAIN)
    assert paraphrase(empty, "train", PLAIN) == first
    add(empty, QUESTIONS[::-1])
    with pytest.raises(StaleError, match="vqar paraphrase"):
        artifacts.paraphrases()
    paraphrase(empty, "train", PLAIN)
    added = pq.read_table(empty.paraphrases("train") / "000001.parquet")
    assert set(added["question"].to_pylist()) == set(QUESTIONS[3:])

    topped_up, other = artifacts.paraphrases().to_pylist(), ParaphraseConfig(chooser=None, seed=1)
    with pytest.raises(VqarError, match="seed was 0, now 1"):
        paraphrase(empty, "train", other)
    paraphrase(empty, "train", other, force=True)
    assert artifacts.paraphrases().to_pylist() != topped_up
    paraphrase(empty, "train", PLAIN, force=True)
    assert sorted(map(str, artifacts.paraphrases().to_pylist())) == sorted(map(str, topped_up))


def test_a_stopped_stage_goes_on_and_asks_nothing_twice(empty, monkeypatch):
    artifacts, failing = add(empty), {QUESTIONS[2]}
    monkeypatch.setitem(stage.SHARD_SIZES, "chat", 2)

    def script(request):
        question = request.prompt.rpartition("Question: ")[2]
        return (400, {"error": {"message": "no"}}) if question in failing else f"Say: {question}"

    with serving(script) as (address, requests):
        config = ParaphraseConfig(writer="served", server=address, concurrency=1)
        with pytest.raises(VqarError, match="would not answer"):
            paraphrase(empty, "train", config)
        with pytest.raises(MissingError, match="unfinished"):
            artifacts.paraphrases()
        failing.clear()
        requests.clear()
        paraphrase(empty, "train", config)
    assert len(requests) == 3
    assert artifacts.paraphrases()["candidate"].to_pylist() == [f"Say: {q}" for q in QUESTIONS]


def test_a_chat_models_list_is_read_and_sifted(empty, bert):
    artifacts = add(empty, ["Is the cat on the left?"])
    reply = """<think>Is it a trap?</think>Here are three rewordings:

    1. "Is this cat on the left?"
    2) **On the left, is the cat?**
    - Is the cat on the right?
    4. Is the ca"""
    with serving(lambda _: completion(reply, "length")) as (address, _):
        paraphrase(empty, "train", ParaphraseConfig(writer="served", server=address))
    assert artifacts.paraphrases().select(["candidate", "kind"]).to_pydict() == {
        "candidate": [
            "Is this cat on the left?",
            "On the left, is the cat?",
            "Is the cat on the right?",
        ],
        "kind": ["synonym", "reorder", "synonym"],
    }
    config = RephraseConfig(encoder=bert, threshold=-1, entailment=None)
    assert build_rephrase(empty, "train", config).summary["rejected"] == {"side": 1}


def test_a_writer_that_fails_at_once_leaves_no_settings_behind(empty, bert):
    add(empty)
    with pytest.raises(VqarError, match="has no chat template"):
        paraphrase(empty, "train", ParaphraseConfig(writer=bert))
    with pytest.raises(VqarError, match="--server needs --with"):
        paraphrase(empty, "train", ParaphraseConfig(server="http://localhost:1"))
    assert paraphrase(empty, "train", PLAIN).summary["wordings"] == 5


def test_questions_in_another_language_are_counted_or_refused(empty):
    add(empty, [*QUESTIONS, "Welche Farbe hat der Bus auf dem Bild?"])
    assert paraphrase(empty, "train", PLAIN).summary["not_english"] == 1
    add(empty, ["Welche Farbe hat der Bus auf dem Bild?"])
    with pytest.raises(VqarError, match="give --with a chat model"):
        paraphrase(empty, "train", PLAIN)


def test_a_local_chat_model_writes_in_a_batch_what_it_writes_alone(chat_model, monkeypatch):
    monkeypatch.setattr("vqar_pipeline.core.device.best_dtype", lambda *_: torch.float32)
    writer = writers.LocalWriter(chat_model, 1)
    together = list(writer.replies(QUESTIONS))
    assert together == [next(writer.replies([question])) for question in QUESTIONS]
    assert len({*together}) > 1


def test_the_chooser_scores_as_transformers_does_and_decides_between_readings(
    chat_model, monkeypatch
):
    model = hf.AutoModelForCausalLM.from_pretrained(chat_model)
    tokenizer, texts = hf.AutoTokenizer.from_pretrained(chat_model), toy.WORDINGS
    rows = [tokenizer(text, return_tensors="pt")["input_ids"] for text in texts]
    wanted = [-model(row, labels=row).loss.item() * (row.shape[1] - 1) for row in rows]
    assert Fluency(chat_model).log_likelihoods(texts) == pytest.approx(wanted, rel=1e-4)

    def written(liked):
        monkeypatch.setattr(
            Fluency, "log_likelihoods", lambda _, ts: [20 * (liked in t) for t in ts]
        )
        return " ".join(
            next(writers.GrammarWriter("any", 0).write(["Is this fork clean?"]))
        ).lower()

    assert "fork is clean" in written("fork is") and "is fork clean" in written("is fork")


def test_entailment_is_the_pipelines_and_is_stored(empty, bert, nli_model, tmp_path, monkeypatch):
    monkeypatch.setattr("vqar_pipeline.core.device.best_dtype", lambda *_: torch.float32)
    question = "What color is the cat?"
    candidates = [f"What color is the {thing}?" for thing in toy.THINGS if thing != "cat"]
    classify = hf.pipeline("text-classification", nli_model, top_k=None)

    def chance(text, other):
        found = classify({"text": text, "text_pair": other})
        return next(each["score"] for each in found if each["label"] == "ENTAILMENT")

    both = {text: min(chance(question, text), chance(text, question)) for text in candidates}
    least = sum(sorted(both.values())[1:3]) / 2
    artifacts = add(empty, [question])
    # A file's candidates are checked, whatever source it claims for them.
    path = tmp_path / "c.csv"
    path.write_text(
        "\n".join(["question,candidate,source", *(f"{question},{c},grammar" for c in both)])
    )
    config = RephraseConfig(
        encoder=bert, candidates=path, entailment=nli_model, confidence=least, per_question=0
    )
    assert build_rephrase(empty, "train", config).summary["rejected"] == {"meaning": 2}
    kept = artifacts.rephrasings()["rephrasing"].to_pylist()
    assert set(kept) == {text for text, value in both.items() if value > least}

    monkeypatch.setattr(Entailment, "_loaded", None)
    build_rephrase(empty, "train", config.model_copy(update={"seed": 1}), force=True)
    assert set(artifacts.rephrasings()["rephrasing"].to_pylist()) == set(kept)


def test_a_model_that_knows_no_entailment_is_refused(bert):
    with pytest.raises(VqarError, match="no label `entailment`"):
        Entailment(bert).probabilities([("a", "b")])


def test_round_trips_are_sifted_with_the_paraphrases(empty, bert):
    artifacts = add(empty, ["Is the cat on the left?"])
    toy.add_translations(
        empty, "train", lambda _: ["Is this cat on the left?", "Is the cat on the right?"]
    )
    config = RephraseConfig(encoder=bert, threshold=-1, entailment=None, per_question=0)
    build_rephrase(empty, "train", config)
    paraphrase(empty, "train", PLAIN)
    stamp = build_rephrase(empty, "train", config)
    assert set(artifacts.rephrasings()["source"].to_pylist()) == {"toy", "grammar"}
    assert stamp.summary["rejected"] == {"side": 1}
    assert stamp.inputs == Split(empty, "train").require("questions", "paraphrases", "translations")
