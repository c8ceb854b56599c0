import base64

import numpy as np
import pytest

from tests import toy
from vqar_pipeline.api import Artifacts
from vqar_pipeline.artifacts.features import FeatureStore
from vqar_pipeline.errors import VqarError
from vqar_pipeline.stages.import_features import DumpConfig, import_features
from vqar_pipeline.stages.index_overlap import OverlapConfig, index_overlap
from vqar_trainer.runs.resolve import resolve
from vqar_trainer.training.train import train

BOXES = toy.BOXES[:3]
FEATURES = np.arange(15, dtype=np.float32).reshape(3, 5)


def encoded(values, dtype="<f4"):
    return base64.b64encode(np.asarray(values, dtype).tobytes()).decode()


def bottom_up(name, features=FEATURES):
    return "\t".join([name, "100", "80", "3", encoded(BOXES), encoded(features)])


def lxmert(name, labels=(2, 0, 1)):
    objects = [encoded(labels, "<i8"), encoded([0.9, 0.5, 0.1])]
    return "\t".join([name, "80", "100", *objects * 2, "3", encoded(BOXES), encoded(FEATURES)])


@pytest.mark.parametrize("layout", ["bottom-up", "lxmert", "openvqa", "pytorch"])
def test_every_layout_gives_the_same_regions(empty, tmp_path, layout):
    (folder := tmp_path / "dump").mkdir()
    if layout == "bottom-up":
        (folder / "part.tsv.0").write_text(bottom_up("42") + "\r\n")
    elif layout == "lxmert":
        (folder / "part.tsv").write_text(lxmert("COCO_val2014_000000000042"))
        (folder / "objects_vocab.txt").write_text("background\nrug,carpet\ncat\n")
    else:
        x = FEATURES.T if layout == "openvqa" else FEATURES
        path = folder / "COCO_val2014_000000000042.jpg.npz"
        np.savez(path, x=x, bbox=BOXES, image_h=80, image_w=100, info={"pickled": "never read"})
    import_features(empty, DumpConfig(path=folder))
    artifacts = Artifacts(empty.root)
    for name in (42, "COCO_val2014_000000000042.jpg"):
        regions = artifacts.regions(name)
        assert regions.image_size == (100, 80)
        assert np.array_equal(regions.features, FEATURES) and np.array_equal(regions.boxes, BOXES)
    if layout == "lxmert":
        assert [artifacts.label_names[n] for n in regions.labels] == [
            "cat",
            "background",
            "rug,carpet",
        ]
        assert regions.scores.tolist() == pytest.approx([0.9, 0.5, 0.1])


def test_cut_and_repeated_rows_and_a_second_dump(empty, tmp_path):
    path = tmp_path / "dump.tsv"
    rows = [
        bottom_up("1")[:-16],
        bottom_up("1"),
        bottom_up("1"),
        bottom_up("2")[:60],
        bottom_up("5"),
    ]
    path.write_text(
        "\n".join([*rows, bottom_up("3", FEATURES * 1e5), bottom_up("4", FEATURES[:, :2])])
    )
    result = import_features(empty, DumpConfig(path=path))
    assert (result["images"], result["repeats"], list(result["unreadable"])) == (
        5,
        2,
        ["2", "3", "4"],
    )
    assert "line 4" in result["unreadable"]["2"] and "float16" in result["unreadable"]["3"]
    assert np.array_equal(Artifacts(empty.root).regions(1).features, FEATURES)
    assert import_features(empty, DumpConfig(path=path))["imported"] == 0
    path.write_text("\n".join(map(bottom_up, "126")))
    assert import_features(empty, DumpConfig(path=path))["imported"] == 2
    path.write_text(bottom_up("1", FEATURES + 1))
    with pytest.raises(VqarError, match="images 1 had other features"):
        import_features(empty, DumpConfig(path=path))


@pytest.mark.parametrize("seed", range(10))
def test_any_dump_in_any_parts_reads_back_as_it_was_written(empty, tmp_path, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr("vqar_pipeline.stages.import_features.SHARD_SIZE", rng.integers(1, 5))
    size, given = rng.integers(1, 9), {}
    for part in range(3):
        lines = []
        for name in map(str, range(10 * part, 10 * part + rng.integers(1, 6))):
            count = rng.integers(1, 8)
            given[name] = rng.random((count, 4), "f") * 80, rng.standard_normal((count, size), "f")
            lines.append("\t".join([name, "100", "80", str(count), *map(encoded, given[name])]))
        (tmp_path / "part.tsv").write_bytes(rng.choice(["\n", "\r\n"]).join(lines).encode())
        earlier = toy.snapshot(empty.features)
        assert import_features(empty, DumpConfig(path=tmp_path / "part.tsv"))["imported"] == len(
            lines
        )
        assert earlier.items() <= toy.snapshot(empty.features).items()
    store = FeatureStore(empty.features)
    for name, (boxes, features) in given.items():
        assert np.array_equal(store.regions(name).boxes, boxes)
        assert np.array_equal(store.regions(name).features, features.astype(np.float16))


def test_nothing_is_unpickled(empty, tmp_path):
    np.savez(tmp_path / "1.npz", x=np.array([{"a": 1}]), bbox=BOXES, image_h=1, image_w=1)
    with pytest.raises(VqarError, match="allow_pickle=False"):
        import_features(empty, DumpConfig(path=tmp_path / "1.npz"))


def test_object_ids_need_their_own_class_list(empty, tmp_path):
    (path := tmp_path / "dump.tsv").write_text(lxmert("1", labels=(0, 1, 7)))
    with pytest.raises(VqarError, match="--labels"):
        import_features(empty, DumpConfig(path=path))
    (labels := tmp_path / "names.txt").write_text("a\nb\n")
    with pytest.raises(VqarError, match="line 1 has object ids from 0 to 7"):
        import_features(empty, DumpConfig(path=path, labels=labels))


def test_without_labels_robust_drops_its_visual_part_and_paper_recipes_stop(
    workspace, bert, tmp_path
):
    (path := tmp_path / "dump.tsv").write_text("\n".join(bottom_up(str(n)) for n in range(90)))
    import_features(workspace, DumpConfig(path=path), force=True)
    with pytest.raises(VqarError, match="have no labels"):
        index_overlap(workspace, "train", OverlapConfig())
    config = resolve(workspace, "robust", toy.options(bert))
    summary = train(workspace, "robust", config).summary
    assert summary["skipped_methods"] == ["replacement", "quiz"]
    assert set(summary["touched"]) == {"recast", "consistency"}
    assert train(workspace, "robust", config).summary == summary
    with pytest.raises(
        VqarError, match=r"These recipes work without: .* replace-random, robust"
    ) as error:
        train(workspace, "row-9", resolve(workspace, "replace-background", toy.options(bert)))
    assert "replace-background" not in str(error.value)


def test_the_real_lxmert_rows_import_index_and_train(empty, bert, reference_data):
    from PIL import Image

    result = import_features(empty, DumpConfig(path=reference_data / "bottom-up"))
    assert (result["images"], result["unreadable"]) == (10, {})
    artifacts, rows = Artifacts(empty.root), []
    for photo in (reference_data / "coco-full-size").glob("COCO_*"):
        regions = artifacts.regions(photo.name)
        assert regions.features.shape == (36, 2048) and regions.image_size == Image.open(photo).size
        thing = artifacts.label_names[regions.labels[regions.scores.argmax()]].split(",")[0]
        row = {"question_id": len(rows), "image_id": int(photo.stem[-12:]), "answers": [thing]}
        rows.append(row | {"question": "What is this?"})
    toy.add_split(empty, "train", rows)
    assert index_overlap(empty, "train", OverlapConfig()).summary["share_with_related"] == 1
    methods = {"self-critical": {"encoder": bert}}
    config = resolve(empty, "baseline", toy.options(bert, "updn", methods=methods))
    assert train(empty, "run", config).summary["touched"] == {"self-critical": 1}
