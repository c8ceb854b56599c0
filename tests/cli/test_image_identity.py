"""A question gets its own picture, boxes and features, however the picture is named."""

import json
import random
import shutil
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests import tiny_detectors, toy
from tests.cli.test_commands import tiny
from tests.cli.test_results_files import write
from tests.pipeline.test_import_features import BOXES, FEATURES, bottom_up
from vqar_pipeline.api import Artifacts
from vqar_pipeline.errors import VqarError
from vqar_pipeline.vision.image_names import locate_images
from vqar_trainer.api import Batches


def paint(**colours):
    for colour, name in colours.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (40, 40), colour).save(name)


def ask(vqar, split, images, *options):
    rows = [
        {"image": name, "question": "What color?", "answer": n} for n, name in enumerate(images)
    ]
    return vqar("import-questions", write(f"{split}.json", rows), "--split", split, *options)


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    backbone = tiny_detectors.save(tmp_path_factory.mktemp("backbone"), "resnet")
    return ("extract-features", "--detector", backbone, "--image-size", 32, "--grid", 1)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ("p1/front/1.jpg p2/front/2.jpg", {"p1/front/1.jpg": 0, "p2/front/1.jpg": None}),
        ("cats/1.jpg dogs/1.jpg", {"cats\\1.jpg": 0, "./dogs/1": 1, "C:\\old\\Dogs\\1.JPG": 1}),
        ("1.jpg sub/1.jpg", {"1.jpg": 0, "sub/1.jpg": 1}),
        ("1.jpg", {"1.jpg": 0, "1": 0, "1.png": None, "01.jpg": None, "dogs/1.jpg": None}),
        ("1.jpg 1.png", {"1.jpg": 0, "1.png": 1}),
        ("1.jpg", {"im/1.jpg": 0}),
        ("cafe\u0301/e\u0301.jpg", {"caf\u00e9/\u00e9.jpg": 0}),
        ("\u00e9.jpg", {"e\u0301": 0}),
        ("val/COCO_val2014_000000000042.jpg", {"42": 0, "COCO_val2014_000000000042": 0}),
    ],
)
def test_which_file_a_name_stands_for(tmp_path, files, expected):
    paths = [tmp_path / "im" / name for name in files.split()]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    wanted = {name: paths[place] for name, place in expected.items() if place is not None}
    assert locate_images(tmp_path / "im", expected) == wanted


@pytest.mark.parametrize("seed", range(10))
def test_in_any_tree_a_path_names_its_own_file_or_none(tmp_path, seed):
    draw = random.Random(seed)
    names = sorted({"/".join([*draw.choices("ab\u00e9", k=3), "1.jpg"]) for _ in range(15)})
    present = draw.sample(names, len(names) // 2)
    for name in present:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    spelt = {
        unicodedata.normalize(draw.choice(["NFC", "NFD"]), name).replace(
            "/", draw.choice("/\\")
        ): name
        for name in names
    }
    expected = {written: tmp_path / name for written, name in spelt.items() if name in present}
    assert locate_images(tmp_path, spelt) == expected


def test_the_column_whose_files_are_there_names_the_images(vqar):
    paint(red="im/case8/source.png")
    write("q.json", [{"img_id": 8, "Img Name": "case8/source.png", "question": "Why?"}])
    assert (
        "image=Img Name. Not used: img_id"
        in vqar("import-questions", "q.json", "--images", "im").err
    )
    paint(blue="im/8.png")
    again = vqar("import-questions", "q.json", "--images", "im", "--split", "b")
    assert (
        again.status == 1 and "img_id names 8.png and Img Name names case8/source.png" in again.err
    )


def test_two_splits_may_each_have_their_own_picture_of_one_name(vqar, grid, bert):
    paint(red="train/1.png", green="train/2.png", blue="test/1.png")
    ask(vqar, "train", ["1.png", "2.png"], "--images", "train")
    vqar(*grid)
    red = Artifacts().regions("1.png").features
    ask(vqar, "test", ["1.png", "2.png"], "--images", "test")
    assert list(vqar(*grid, "--json").json()["unreadable"]) == [str(Path("test/2.png").resolve())]
    assert "up to date" in vqar(*grid).err
    assert vqar("train", "--recipe", "baseline", "--dev-split", "test", *tiny(bert)).status == 1
    ask(vqar, "test", ["1.png"], "--images", "test")
    assert vqar("train", "--recipe", "baseline", "--dev-split", "test", *tiny(bert)).status == 0
    shutil.rmtree("train"), shutil.rmtree("test")
    blue = Artifacts().regions("1.png", "test").features
    assert np.array_equal(Artifacts().regions("1.png", "train").features, red)
    assert not np.allclose(red, blue)
    assert np.array_equal(next(iter(Batches(split="test", kind="random"))).features[0], blue)
    with pytest.raises(VqarError, match="a different picture in test and train"):
        Artifacts().regions("1.png")


@pytest.mark.parametrize("recipe", ["baseline", "blind"])
@pytest.mark.parametrize("name", ["1", "sub\\1.png", "copy.png"])
def test_a_leak_is_found_under_any_name(vqar, grid, bert, recipe, name):
    paint(red="im/sub/1.png", blue="im/2.png")
    shutil.copy("im/sub/1.png", "im/copy.png")
    ask(vqar, "train", ["sub/1.png", "2.png"], "--images", "im")
    ask(vqar, "dev", [name], "--images", "im")
    vqar(*grid)
    train = ("train", "--recipe", recipe, *tiny(bert))
    assert "shares 1 images" in vqar(*train, "--dev-split", "dev").err
    vqar(*train)
    scores = vqar("evaluate", recipe, "--split", "dev", "--json").json()
    assert (scores["trained_on"], scores["images_trained_on"]) == (1, 1)


def test_copies_and_spellings_of_a_picture_are_carved_together(vqar):
    paint(**{colour: f"im/{colour}.png" for colour in toy.COLOURS})
    for colour in toy.COLOURS:
        shutil.copy(f"im/{colour}.png", f"im/{colour} copy.png")
    ask(
        vqar,
        "train",
        [c + end for c in toy.COLOURS for end in ("", ".png", " copy")],
        "--images",
        "im",
    )
    assert len(Artifacts().questions()["image_id"].unique()) == 8
    for seed in range(4):
        vqar("split", "--share", 0.25, "--seed", seed, "--force")
        held = Artifacts().questions("train-dev")["image_id"].to_pylist()
        assert len(held) == 3 and len({name.split()[0] for name in held}) == 1


def boxes_file(names):
    images = [{"id": n, "file_name": name, "width": 9, "height": 9} for n, name in enumerate(names)]
    boxes = [{"image_id": n, "category_id": n, "bbox": [0, 0, 5, 5]} for n in range(len(names))]
    kinds = [{"id": n, "name": name} for n, name in enumerate(names)]
    Path("b.json").write_text(
        json.dumps({"images": images, "annotations": boxes, "categories": kinds})
    )


@pytest.mark.parametrize(
    ("listed", "message"),
    [
        (["cats/1.png", "dogs/1.png"], None),
        (["D:\\data\\cats\\1.png", "im/dogs/1.png"], None),
        (["cats/1.png"], "does not list 1 of the images"),
        (["1.png"], "1.png could be any of"),
    ],
)
def test_each_picture_gets_its_own_boxes(vqar, grid, listed, message):
    paint(red="im/cats/1.png", blue="im/dogs/1.png")
    for split in ("cats", "dogs"):
        ask(vqar, split, ["1.png"], "--images", f"im/{split}")
    boxes_file(listed)
    result = vqar(*grid[:-2], "--boxes", "b.json")
    if message:
        assert result.status == 1 and message in result.err
    else:
        labels = [Artifacts().regions("1.png", split).labels[0] for split in ("cats", "dogs")]
        assert labels == [0, 1]
        boxes_file(listed[::-1])
        assert "b.json has changed" in vqar("index-overlap").err


@pytest.mark.parametrize("layout", ["tsv", "npz"])
def test_each_picture_gets_its_own_row_of_a_dump(vqar, layout):
    for number, folder in enumerate(["cats", "dogs"]):
        Path("dump", folder).mkdir(parents=True)
        if layout == "tsv":
            Path(f"dump/{folder}.tsv").write_text(bottom_up(f"{folder}/1.jpg", FEATURES + number))
        else:
            np.savez(f"dump/{folder}/1.npz", x=FEATURES + number, bbox=BOXES, image_h=9, image_w=9)
    assert vqar("import-features", "dump", "--json").json()["imported"] == 2
    ask(vqar, "train", ["cats/1.jpg", "dogs\\1.jpg"])
    assert [Artifacts().regions(n).features[0, 0] for n in ("cats/1.jpg", "dogs\\1.jpg")] == [0, 1]


def test_one_row_of_a_dump_cannot_serve_two_pictures(vqar):
    Path("dump.tsv").write_text(f"{bottom_up('1')}\n{bottom_up('2')[:-9]}")
    assert "2 images, 1 imported" in vqar("import-features", "dump.tsv").out
    ask(vqar, "train", ["train/1.jpg"])
    assert np.array_equal(Artifacts().regions("train/1.jpg").features, FEATURES)
    ask(vqar, "test", ["test/1.jpg"])
    assert "1 could be image" in vqar("train", "--recipe", "baseline").err
