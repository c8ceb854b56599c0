"""A toy world whose features are written by hand, and tiny models to train on it.

An image has two objects and four background regions. An object's features hold its class and its
colour. The first background region lies on top of the first object; the others lie apart.
"""

import json
import os
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from transformers import BertConfig, BertModel, BertTokenizer

from vqar_pipeline.artifacts import features, translations
from vqar_pipeline.artifacts.features import FeatureStore
from vqar_pipeline.artifacts.questions import read_originals
from vqar_pipeline.artifacts.split import Split
from vqar_pipeline.core.config import merged
from vqar_pipeline.core.processes import Processes
from vqar_pipeline.language.words import tokens
from vqar_pipeline.stages.build_rephrase import RephraseConfig, build_rephrase
from vqar_pipeline.stages.build_similar import SimilarConfig, build_similar
from vqar_pipeline.stages.import_questions import ImportConfig, import_questions
from vqar_pipeline.stages.index_overlap import OverlapConfig, index_overlap
from vqar_pipeline.storage.sources import Source
from vqar_pipeline.storage.stamp import Stamp
from vqar_pipeline.workspace import Workspace
from vqar_trainer.data.corpus import TrainingQuestions
from vqar_trainer.data.references import OfficialReferences, References
from vqar_trainer.evaluation.evaluate import evaluate
from vqar_trainer.evaluation.questions import QuestionSet
from vqar_trainer.runs.resolve import resolve
from vqar_trainer.systems.opening import open_systems
from vqar_trainer.systems.results_file import ResultsFile
from vqar_trainer.training.train import assemble, starting_model

THINGS = ["cat", "dog", "car", "cup"]
LABELS = [*THINGS, "wall"]
COLOURS = ["red", "green", "blue", "white"]
FEATURE_SIZE = 16
WORDINGS = [
    "What color is the {}?",
    "What is the color of the {}?",
    "Which color is the {}?",
    "What color does the {} have?",
]
BOXES = np.array(
    [
        [0, 0, 40, 40],
        [50, 0, 90, 40],
        [5, 5, 35, 35],
        [0, 50, 30, 80],
        [35, 50, 65, 80],
        [70, 50, 100, 80],
    ],
    np.float32,
)


def tiny_bert(folder):
    words = sorted({*tokens(" ".join(WORDINGS)), *THINGS, *COLOURS, "?"})
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words]
    BertTokenizer(vocab={word: i for i, word in enumerate(vocabulary)}).save_pretrained(folder)
    torch.manual_seed(0)
    config = BertConfig(
        vocab_size=len(vocabulary),
        hidden_size=24,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=32,
        initializer_range=0.2,
    )
    BertModel(config).save_pretrained(folder)
    return str(folder)


def scene(rng, shortcut, object_signal):
    """`shortcut` is the chance that the clear background shows the first object's colour."""
    things, colours = rng.choice(4, 2, replace=False), rng.choice(4, 2)
    values = rng.normal(0, 0.1, (6, FEATURE_SIZE))
    values[[0, 1], things] += 1
    values[[0, 1], 4 + colours] += object_signal
    values[2:, 8] += 1
    values[3:, 9 + (colours[0] if rng.random() < shortcut else rng.choice(4))] += 2
    labels = np.array([*things, 4, 4, 4, rng.choice(5)])
    scores = np.array([0.95, 0.9, 0.15, 0.1, 0.05, 0.02])
    return things, colours, features.Regions((100, 80), values, BOXES, labels, scores, 1 - scores)


def write_split(folder, name, questions):
    """`questions` are dicts in the official layout, each with its `answers`."""
    folder.mkdir(parents=True, exist_ok=True)
    asked = [{k: v for k, v in row.items() if k != "answers"} for row in questions]
    answered = [
        {"question_id": row["question_id"], "answers": [{"answer": a} for a in row["answers"]]}
        for row in questions
    ]
    files = {role: folder / f"{name}_{role}.json" for role in ("questions", "annotations")}
    files["questions"].write_text(json.dumps({"questions": asked}))
    files["annotations"].write_text(json.dumps({"annotations": answered}))
    return ImportConfig(**files)


def add_split(workspace, name, questions, force=False):
    config = write_split(workspace.root.parent / "sources", name, questions)
    return import_questions(workspace, name, config, force)


def add_features(workspace, regions_by_image, detector="toy", labels=LABELS):
    stamp = Stamp(
        settings={"detector": detector, "regions": 6},
        sources={"detector": detector},
        summary={"feature_size": FEATURE_SIZE, "label_names": labels},
    )
    images = [
        features.Extracted(str(key), Source.of(None), found, "" if found else "unreadable")
        for key, found in regions_by_image.items()
    ]
    folder = features.feature_folder(workspace.features)
    with folder.locked():
        folder.write_manifest(stamp)
        folder.run(
            images,
            lambda _, some, path, advance: features.write_shard(path, some, stamp),
            shard_size=50,
            title="Toy features",
            unit="images",
        )


def add_translations(workspace, split, candidates_of):
    folder = translations.translation_folder(workspace, split)
    inputs = Split(workspace, split).require("questions")
    stamp = Stamp(inputs=inputs, summary={"models": ["google-t5/t5-small"]})
    wordings = read_originals(workspace, split)["question"].unique().to_pylist()
    with folder.locked():
        round_trips = [(text, candidates_of(text)) for text in wordings]
        translations.write_shard(folder.path / "000000.parquet", "toy", round_trips, stamp)
        folder.write_manifest(stamp.with_(fingerprint=folder.fingerprint()))


def other_wordings(text):
    """Cups get none and cars one, so that groups come in several sizes."""
    thing = next(thing for thing in THINGS if thing in tokens(text))
    others = [wording.format(thing) for wording in WORDINGS if wording.format(thing) != text]
    return others[: {"cup": 0, "car": 1}.get(thing, 3)]


def build(folder, bert, images=60, shortcut=0.0, object_signal=1.0, asked=2):
    """Splits `train` and `dev`. The shortcut holds in `train` only."""
    workspace, rng, regions = Workspace(folder / "workspace"), np.random.default_rng(0), {}
    for split, count in (("train", images), ("dev", images // 2)):
        questions = []
        for _ in range(count):
            image = len(regions)
            things, colours, regions[image] = scene(
                rng, shortcut * (split == "train"), object_signal
            )
            for which in range(asked):
                original = image * 100 + which * 10
                wordings = [WORDINGS[rng.choice(2)]] if split == "train" else WORDINGS
                questions += [
                    {
                        "question_id": original + version,
                        "image_id": image,
                        "question": wording.format(THINGS[things[which]]),
                        "answers": [COLOURS[colours[which]]] * 9
                        + [COLOURS[colours[which] if rng.random() < 0.8 else rng.choice(4)]],
                        "answer_type": "other",
                        **({"rephrasing_of": original} if version else {}),
                    }
                    for version, wording in enumerate(wordings)
                ]
        add_split(workspace, split, questions)
    add_features(workspace, regions)
    add_translations(workspace, "train", other_wordings)
    build_rephrase(workspace, "train", RephraseConfig(encoder=bert, threshold=-1, entailment=None))
    build_similar(workspace, "train", SimilarConfig(encoder=bert, threshold=0.5))
    index_overlap(workspace, "train", OverlapConfig())
    return workspace


def options(bert, model="mmt-small", dropout=0.0, **more):
    """Settings that shrink a model to the toy world's size."""
    architecture = {"text_encoder": bert, "width": 32, "dropout": dropout}
    if model != "updn":
        architecture |= {"text_layers": 1, "joint_layers": 2, "heads": 2, "hidden": 32}
        architecture |= {"attention_dropout": dropout}
    base = {"model": model, "architecture": architecture, "batch_size": 16, "steps": 4}
    return merged(base, {"precision": "float32", "device": "cpu", "learning_rate": 3e-3}, more)


def with_quiz(bert):
    """Settings under which `quiz` has answers to ask for. The toy world's are all colours."""
    path = Path(bert).parent / "answers.txt"
    path.write_text("\n".join([*COLOURS, "Yes", "No", "0", "1"]))
    return {"vocabulary": str(path)}


def updater(workspace, recipe, settings):
    """A run put together, but not started."""
    config = resolve(workspace, recipe, settings)
    store = None if config.blind else FeatureStore(workspace.features)
    questions = TrainingQuestions(workspace, config.train_splits, store)
    return assemble(config, questions, starting_model(config, questions), Processes(config.device))


def evaluate_run(workspace, name, split, **options):
    split = Split(workspace, split)
    return evaluate(*open_systems(split, [name]), QuestionSet(split, **options))


def evaluate_results(workspace, path, split):
    split = Split(workspace, split)
    return evaluate(ResultsFile(path, split), QuestionSet(split))


def references(answers, scoring="normalised"):
    kind = OfficialReferences if scoring == "official" else References
    return kind(pa.table({"answers": pa.array(answers, pa.list_(pa.string()))}))


class MakesAFolder:
    """Shows whether a pickle of it has been run."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def contents(workspace):
    """Every result, without what may differ between two runs: paths, times and curves' files."""
    found = {}
    for path in sorted(workspace.root.rglob("*")):
        name = path.relative_to(workspace.root).as_posix()
        if path.suffix == ".parquet":
            found[name] = pq.read_table(path).to_pylist()
        elif path.suffix == ".h5":
            with h5py.File(path) as file:
                found[name] = {k: v[()].tolist() for k, v in file.items() if k != "source"}
        elif path.name in ("run.json", "_manifest.json"):
            found[name] = json.loads(path.read_text())["fingerprint"]
        elif path.is_file() and path.suffix != ".lock" != path.name and "tensorboard" not in name:
            found[name] = path.read_bytes()
    return found


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}
