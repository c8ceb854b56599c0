import shutil
from importlib import metadata

import pyarrow.parquet as pq
import pytest
import sentencepiece
import torch
import yaml
from huggingface_hub.errors import RepositoryNotFoundError
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from tests import toy
from tests.tiny_marian import SENTENCES
from vqar_pipeline.artifacts.split import Split
from vqar_pipeline.errors import MissingError, StaleError, VqarError
from vqar_pipeline.language.pivots import BY_NAME, SETS, Direction, Pivot, resolve_pivots
from vqar_pipeline.language.translator import Translator
from vqar_pipeline.stages import back_translate as stage
from vqar_pipeline.stages.back_translate import TranslateConfig, back_translate
from vqar_pipeline.stages.build_rephrase import RephraseConfig, build_rephrase

ENGLISH = [english for english, _, _ in SENTENCES]


def generate(name, texts, beams):
    tokenizer, model = (
        AutoTokenizer.from_pretrained(name),
        AutoModelForSeq2SeqLM.from_pretrained(name),
    )
    inputs = tokenizer(texts, padding=True, return_tensors="pt")
    # As CTranslate2 does, it stops once it has as many whole hypotheses as beams.
    search = {"num_beams": beams, "early_stopping": beams > 1}
    output = model.generate(**inputs, **search, max_new_tokens=40, do_sample=False)
    return tokenizer.batch_decode(output, skip_special_tokens=True)


@pytest.mark.parametrize("beams", [1, 3])
def test_marian_text_equals_transformers(marian, beams):
    name = str(marian / "out")
    ours = Translator(name, "float32").translate(ENGLISH, ">>bb<< ", beams)
    assert [found[0] for found in ours] == generate(name, [f">>bb<< {t}" for t in ENGLISH], beams)
    if beams == 1:  # that early stop may lose the best one
        assert [found[0] for found in ours] == [foreign for _, foreign, _ in SENTENCES]


def test_t5_text_equals_transformers():
    name, prompt = "google-t5/t5-small", "translate English to German: "
    threads = torch.get_num_threads()
    ours = Translator(name, "float32").translate(ENGLISH[::3], prompt)
    assert [found[0] for found in ours] == generate(name, [prompt + t for t in ENGLISH[::3]], 1)
    assert torch.get_num_threads() == threads


def test_marian_writes_only_the_pieces_of_its_target_language(marian, tmp_path):
    folder = shutil.copytree(marian / "back", tmp_path / "back")
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(["zzz qqq"]),
        model_prefix=str(tmp_path / "other"),
        vocab_size=8,
        hard_vocab_limit=False,
        minloglevel=2,
    )
    shutil.copy(tmp_path / "other.model", folder / "target.spm")
    _, foreign, english = SENTENCES[0]
    for model, whole_words in ((marian / "back", True), (folder, False)):
        translator = Translator(str(model))
        source = translator.tokenizer.convert_ids_to_tokens(translator.tokenizer(foreign).input_ids)
        (found,) = translator.engine.translate_batch([source], use_vmap=True, max_decoding_length=9)
        assert any(len(piece) > 1 for piece in found.hypotheses[0]) == whole_words
        assert (translator.translate([foreign]) == [[english]]) == whole_words


@pytest.mark.gpu
def test_translation_runs_on_the_gpu(marian):
    translator = Translator(str(marian / "out"))
    if translator.device == "cpu" and not list(metadata.distributions(name="nvidia-cublas-cu12")):
        pytest.skip("cuBLAS 12 is not installed; run `make gpu`")
    assert translator.device == "cuda"
    assert translator.translate(ENGLISH[:1], ">>aa<< ") == [[SENTENCES[0][1]]]


@pytest.mark.parametrize(
    ("model", "prompt"), [("out", ">>zz<< "), ("out", ""), ("back", ">>aa<< ")]
)
def test_a_wrong_language_tag_is_refused(marian, model, prompt):
    with pytest.raises(VqarError, match="but its prompt is"):
        Translator(str(marian / model)).translate(ENGLISH, prompt)


def add_questions(workspace, texts):
    rows = [
        {"question_id": n, "image_id": n, "question": text, "answers": ["a"]}
        for n, text in enumerate(texts)
    ]
    toy.add_split(workspace, "train", rows)


@pytest.fixture
def config(marian, bert):
    pivots = str(marian / "pivots.yaml")
    return TranslateConfig(pivots=pivots, beams=1, encoder=bert, threshold=-1, per_question=1)


def rows(workspace):
    return [
        tuple(row.values()) for row in pq.read_table(workspace.translations("train")).to_pylist()
    ]


def test_round_trips_stop_early_and_top_up(empty, config, bert):
    add_questions(empty, ENGLISH * 2)
    back_translate(empty, "train", config)
    first = [(english, "aa", back) for english, _, back in SENTENCES]
    second = [(english, "bb", back) for english, _, back in SENTENCES]
    # Only where left came back as right is there still no rephrasing.
    assert rows(empty) == first + [row for row in second if "left" in row[0]]
    build_rephrase(empty, "train", RephraseConfig(encoder=bert, threshold=-1))
    kept = pq.read_table(empty.rephrase("train")).to_pylist()
    assert len(kept) == 24 and not any("right" in row["rephrasing"] for row in kept)

    shards = toy.snapshot(empty.translations("train"))
    back_translate(empty, "train", config)
    assert toy.snapshot(empty.translations("train")) == shards
    back_translate(empty, "train", config.model_copy(update={"all_pivots": True}))
    assert sorted(rows(empty)) == sorted(first + second)
    with pytest.raises(StaleError, match="translations/train changed"):
        Split(empty, "train").require("rephrase")


def test_new_questions_cost_only_themselves(empty, config):
    add_questions(empty, ENGLISH[:3])
    back_translate(empty, "train", config)
    add_questions(empty, ENGLISH[1:5])
    with pytest.raises(StaleError, match="vqar back-translate --split train"):
        Split(empty, "train").require("translations")
    back_translate(empty, "train", config)
    added = pq.read_table(empty.translations("train") / "000001.parquet")
    assert added["question"].to_pylist() == ENGLISH[3:5]


def test_an_interrupted_run_is_unfinished_and_resumes(empty, config, monkeypatch):
    add_questions(empty, ENGLISH[:6])
    monkeypatch.setattr(stage, "SHARD_SIZE", 2)
    write = stage.write_shard

    def interrupted(path, *rest):
        if "000002" in path.name:
            raise KeyboardInterrupt
        write(path, *rest)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(stage, "write_shard", interrupted)
        back_translate(empty, "train", config)
    with pytest.raises(MissingError, match="unfinished"):
        Split(empty, "train").require("translations")
    back_translate(empty, "train", config)
    assert rows(empty) == [(english, "aa", back) for english, _, back in SENTENCES[:6]]


def test_force_keeps_round_trips_that_nothing_contradicts(empty, config, marian):
    add_questions(empty, ENGLISH[:2])
    back_translate(empty, "train", config.model_copy(update={"all_pivots": True}))
    before = rows(empty)
    (marian / "one.yaml").write_text(
        yaml.safe_dump(yaml.safe_load((marian / "pivots.yaml").read_text())[:1])
    )
    back_translate(
        empty, "train", config.model_copy(update={"pivots": str(marian / "one.yaml")}), force=True
    )
    assert rows(empty) == before and len(before) == 4


def test_other_beams_need_force(empty, config):
    add_questions(empty, ENGLISH[:2])
    back_translate(empty, "train", config)
    wider = config.model_copy(update={"beams": 2})
    with pytest.raises(VqarError, match="beams was 1, now 2"):
        back_translate(empty, "train", wider)
    assert back_translate(empty, "train", wider, force=True).summary["candidates"] == 4


def test_a_pivot_that_fails_its_check_is_skipped_by_name(empty, config, marian, tmp_path):
    def through(*backs):
        forward = {"model": str(marian / "out"), "prompt": ">>aa<< "}
        pivots = [
            {"name": b, "forward": forward, "back": {"model": str(marian / b)}} for b in backs
        ]
        (tmp_path / "pivots.yaml").write_text(yaml.safe_dump(pivots))
        return config.model_copy(update={"pivots": str(tmp_path / "pivots.yaml")})

    add_questions(empty, ENGLISH[:6])
    with pytest.raises(VqarError, match=r"Every pivot failed its check \(nonsense, looping\)"):
        back_translate(empty, "train", through("nonsense", "looping"))
    assert not empty.translations("train").exists()
    skipped = back_translate(empty, "train", through("nonsense", "looping", "back")).summary[
        "skipped"
    ]
    assert "came back as 'Ka " in skipped["nonsense"]
    assert "no finished translation" in skipped["looping"]
    assert {pivot for _, pivot, _ in rows(empty)} == {"back"}


@pytest.fixture
def built_in(config, marian, monkeypatch):
    """Makes a built-in set of pivots, given each one's tag and model back."""

    def make(**pivots):
        for name, (tag, back) in pivots.items():
            forward = Direction(model=str(marian / "out"), prompt=tag and f">>{tag}<< ")
            pivot = Pivot(name=name, forward=forward, back=Direction(model=str(marian / back)))
            monkeypatch.setitem(BY_NAME, name, pivot)
        monkeypatch.setitem(SETS, "set", list(pivots))
        return config.model_copy(update={"pivots": "set", "all_pivots": True})

    return make


@pytest.fixture
def hub(monkeypatch):
    """Loading the models in `down` fails, from the cause given there."""
    loader, state = stage._loader, {"down": {}, "failures": 0}

    def load(model):
        for name, cause in state["down"].items():
            if model.endswith(name):
                state["failures"] += 1
                raise VqarError(f"Could not load {name}\nUse --pivots t5.") from cause
        return loader("int8")(model)

    monkeypatch.setattr(stage, "_loader", lambda precision: load)
    return state


def test_a_sets_wrong_tag_is_skipped_and_mending_it_needs_no_force(empty, built_in):
    add_questions(empty, ENGLISH[:2])
    config = built_in(p=("", "back"), q=("bb", "back"))
    with pytest.raises(VqarError, match="but its prompt is"):
        back_translate(empty, "train", config.model_copy(update={"pivots": "p,q"}))
    summary = back_translate(empty, "train", config).summary
    assert list(summary["skipped"]) == ["p"] and "to_retry" not in summary
    before = rows(empty)
    assert not back_translate(empty, "train", built_in(p=("aa", "back"), q=("bb", "back"))).summary[
        "skipped"
    ]
    assert rows(empty)[:2] == before and [row[1] for row in rows(empty)] == [*"qqpp"]
    with pytest.raises(VqarError, match="pivot p had other models or prompts"):
        back_translate(empty, "train", built_in(p=("bb", "back"), q=("bb", "back")))


def test_a_failed_download_is_skipped_and_tried_again(empty, built_in, hub, marian, tmp_path):
    add_questions(empty, ENGLISH[:2])
    config = built_in(
        p=("aa", shutil.copytree(marian / "back", tmp_path / "far")), q=("bb", "back")
    )
    hub["down"] = {"far": OSError()}
    with pytest.raises(VqarError, match=r"^Could not load far"):
        back_translate(empty, "train", config.model_copy(update={"pivots": "p,q"}))
    first = back_translate(empty, "train", config)
    assert first.summary["skipped"] == {"p": "Could not load far"}
    assert back_translate(empty, "train", config) == first and hub["failures"] == 3
    hub["down"] = {}
    assert not back_translate(empty, "train", config).summary["skipped"]
    assert [row[1] for row in rows(empty)] == [*"qqpp"]


def test_a_hub_out_of_reach_fails_quickly_but_missing_models_stop_nothing(empty, built_in, hub):
    add_questions(empty, ENGLISH[:2])
    config = built_in(**dict.fromkeys("pqrst", ("aa", "nonsense")), u=("aa", "back"))
    hub["down"] = {"nonsense": OSError()}
    with pytest.raises(VqarError, match=r"(?s)Every pivot failed.*--pivots t5"):
        back_translate(empty, "train", config)
    assert hub["failures"] == 3 and not empty.translations("train").exists()
    hub["down"] = {"nonsense": RepositoryNotFoundError.__new__(RepositoryNotFoundError)}
    assert list(back_translate(empty, "train", config).summary["skipped"]) == [*"pqrst"]


GERMAN = ["Welche Farbe hat die Katze?", "Wie viele Hunde sind auf dem Bild?"]


def test_built_in_pivots_leave_out_other_languages(empty, built_in, capsys):
    add_questions(empty, ENGLISH[:3] + GERMAN)
    summary = back_translate(empty, "train", built_in(p=("aa", "back"))).summary
    assert summary["not_english"] == 2 and GERMAN[0] in capsys.readouterr().err
    assert [row[0] for row in rows(empty)] == ENGLISH[:3]


def test_with_no_english_only_ones_own_pivots_run(empty, built_in, config):
    add_questions(empty, GERMAN)
    with pytest.raises(VqarError, match=r"No question .* English.*--no-guard.*--candidates"):
        back_translate(empty, "train", built_in(p=("aa", "back")))
    assert not empty.translations("train").exists()
    add_questions(empty, ENGLISH[:5] + GERMAN)  # enough for the tiny pivots to pass their check
    back_translate(empty, "train", config)
    assert {row[0] for row in rows(empty)} > set(GERMAN)


def test_a_second_sentence_is_not_dropped(empty, config):
    add_questions(empty, [f"{ENGLISH[0]} {ENGLISH[7]}"])
    back_translate(empty, "train", config)
    assert rows(empty)[0][2] == f"{SENTENCES[0][2]} {SENTENCES[7][2]}"


def test_a_half_precision_checkpoint_translates_alike(marian, tmp_path):
    AutoModelForSeq2SeqLM.from_pretrained(marian / "back").half().save_pretrained(tmp_path)
    AutoTokenizer.from_pretrained(marian / "back").save_pretrained(tmp_path)
    assert Translator(str(tmp_path), "float32").translate([SENTENCES[0][1]]) == [[SENTENCES[0][2]]]


def test_pivot_sets():
    assert [len(resolve_pivots(name)) for name in SETS] == [8, 3, 24, 88, 101, 2, 3]
    assert resolve_pivots("de, fr")[1].back.model == "Helsinki-NLP/opus-mt-fr-en"
    assert resolve_pivots("bg")[0].forward.prompt == ">>bul<< "
    with pytest.raises(VqarError, match="not a set of pivots"):
        resolve_pivots("de,klingon")
