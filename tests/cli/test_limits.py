"""Input past a stated limit is refused; nothing is unpickled or written outside the workspace."""

import json
import pickle
import struct
import zlib

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from PIL import Image

from tests import toy
from vqar_pipeline.core import limits
from vqar_pipeline.vision.detectors.arrays_only import read_arrays
from vqar_pipeline.vision.images import open_image


def nested(levels):
    return "[" * levels + "]" * levels


@pytest.mark.parametrize(
    ("name", "template", "levels_used"),
    [
        ("q.json", '[{"question": "Why?", "notes": %s}]', 2),
        ("q.jsonl", '{"question": "Why?"}\n{"question": "How?", "notes": %s}', 1),
    ],
)
def test_nesting(vqar, tmp_path, name, template, levels_used):
    for levels in (limits.NESTING + 1, 100_000):
        (tmp_path / name).write_text(template % nested(levels - levels_used))
        assert "deeper than the limit of 100 levels" in vqar("import-questions", name).err
    assert not (tmp_path / "workspace").exists()
    (tmp_path / name).write_text(template % nested(limits.NESTING - levels_used))
    assert vqar("import-questions", name).status == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"runs: {nested(5000)}", "deeper than the limit"),
        ("runs: &loop [*loop]", "deeper than the limit"),
        (
            "a0: &a0 [1]\n"
            + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 10}]\n" for n in range(12)),
            "more than the limit of 1,000,000 values",
        ),
    ],
    ids=["deep", "circular", "wide"],
)
def test_yaml_that_stands_for_too_much(vqar, tmp_path, text, message):
    (tmp_path / "plan.yaml").write_text(text)
    assert message in vqar("run", "plan.yaml").err


def test_question_length(vqar, tmp_path):
    for length, status in ((2001, 1), (2000, 0)):
        (tmp_path / "q.csv").write_text(f"question\n{'a' * length}\n")
        result = vqar("import-questions", "q.csv")
        assert result.status == status and ("line 2: the question is over" in result.err) == status


def test_unpacked_sizes_and_rows(vqar, tmp_path, monkeypatch):
    pq.write_table(pa.table({"question": ["Why?"] * 3}), tmp_path / "q.parquet")
    openpyxl.Workbook().save(tmp_path / "q.xlsx")
    np.savez_compressed(tmp_path / "1.npz", x=np.zeros(100))
    for kind, command in [
        ("Parquet file", "import-questions q.parquet"),
        ("workbook", "import-questions q.xlsx"),
        ("npz file", "import-features 1.npz"),
    ]:
        monkeypatch.setitem(limits.UNPACKED, kind, 10)
        assert f"GB for one {kind}." in vqar(*command.split()).err
    monkeypatch.setattr(limits, "ROWS", 2)
    assert "3 rows, past the limit of 2" in vqar("import-questions", "q.parquet").err


def test_too_many_pixels_are_refused_from_the_header(tmp_path):
    Image.new("1", (1, 1)).save(path := tmp_path / "huge.png")
    data = bytearray(path.read_bytes())
    data[16:24] = struct.pack(">II", 13_400, 13_400)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    path.write_bytes(data)
    with pytest.raises(Image.DecompressionBombError, match="limit of 178956970 pixels"):
        open_image(path)


@pytest.mark.parametrize("protocol", range(2, 6))
def test_a_pickle_gives_arrays_and_runs_nothing(tmp_path, protocol):
    path, trap = tmp_path / "model.pkl", toy.MakesAFolder(tmp_path / "ran")
    path.write_bytes(pickle.dumps({"model": {"w": np.eye(2, dtype="f")}}, protocol))
    assert read_arrays(path)["model"]["w"].tolist() == [[1, 0], [0, 1]]
    path.write_bytes(pickle.dumps({"model": np.array([trap])}, protocol))
    with pytest.raises(ValueError, match="only arrays"):
        read_arrays(path)
    assert not trap.path.exists()


def test_weights_that_would_run_code_are_refused(vqar, tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "a.png")
    (tmp_path / "q.csv").write_text("image,question\na,Why?\n")
    vqar("import-questions", "q.csv", "--images", ".")
    torch.save({"model": toy.MakesAFolder(tmp_path / "ran")}, tmp_path / "weights.pth")
    assert "Could not load" in vqar("extract-features", "--weights", "weights.pth").err
    assert not (tmp_path / "ran").exists()


def test_ids_that_look_like_paths_write_nowhere(vqar, tmp_path, bert):
    ids = ["../../out", str(tmp_path / "absolute"), "..\\..\\back", "a/../../b"]
    rows = [{"id": key, "image": key, "question": "Why?", "answer": "a"} for key in ids]
    (tmp_path / "q.json").write_text(json.dumps(rows))
    (tmp_path / "toy.yaml").write_text(json.dumps(toy.options(bert, blind=True)))
    inside = tmp_path / "deep" / "down" / "workspace"
    for command in [
        "import-questions q.json",
        "train --recipe toy.yaml",
        "evaluate toy --split train",
        "report --split train",
    ]:
        assert vqar(*command.split(), "-w", inside).status == 0
    for command in ["train --name ../x --recipe toy.yaml", "split --rest ../../x"]:
        assert "cannot name" in vqar(*command.split(), "-w", inside).err
    written = {p.name for p in tmp_path.rglob("*") if inside not in p.parents}
    assert written == {"q.json", "toy.yaml", "deep", "down", "workspace"}
