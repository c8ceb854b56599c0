"""What makes the stages fast must not change what they compute."""

import threading

import numpy as np
import pytest
import torch
from sentence_transformers import SentenceTransformer
from torchvision.ops import MultiScaleRoIAlign

from tests import toy
from tests.pipeline.conftest import ARCHITECTURE, SHAPE_SIZE, shapes
from vqar_pipeline.core.device import best_dtype, parallel_map
from vqar_pipeline.language.encoder import SentenceEncoder
from vqar_pipeline.vision.boxes import best_iou
from vqar_pipeline.vision.detectors import DetectorConfig, Original, load_detector
from vqar_pipeline.vision.detectors.pooling import pool

# These use the best device there is, so the second runs on a GPU or not at all.
ANYWHERE = ["here", pytest.param("gpu", marks=pytest.mark.gpu)]


@pytest.mark.parametrize("seed", range(5))
def test_pooling_equals_torchvisions(seed):
    torch.manual_seed(seed)
    height, width = torch.randint(300, 640, (2,)).tolist()
    padded = [-(-side // 32) * 32 for side in (height, width)]
    strides = [32, 32] if seed == 0 else [4, 8, 16, 32]  # MobileNet's, then ResNet's
    maps = {
        str(n): torch.randn(2, 3, padded[0] // s, padded[1] // s) for n, s in enumerate(strides)
    }
    corners = (torch.rand(200, 2, 2) * 1.2 - 0.1).sort(1).values.flatten(1)
    boxes = corners * torch.tensor([width, height] * 2)
    boxes[0, 2:] = boxes[0, :2] + 0.01
    proposals = boxes.split([130, 70])
    pooler = MultiScaleRoIAlign(["0", "1", "2", "3"], 7, 2)
    expected = pooler(maps, list(proposals), [(height, width)] * 2)
    found = pool(pooler, maps, proposals, (height, width))
    torch.testing.assert_close(found, expected, atol=2e-4, rtol=0)


@pytest.mark.parametrize("where", ANYWHERE)
def test_faster_rcnn_in_bfloat16_finds_the_regions_of_float32(rcnn_files, where):
    image, found = shapes(7)[0], []
    for precision in ("float32", "bfloat16"):
        settings = {"image_size": SHAPE_SIZE, "regions": 2, "precision": precision}
        detector = load_detector(
            DetectorConfig(detector=ARCHITECTURE, **settings, **rcnn_files), {}
        )
        found += detector.detect(detector.prepare(image)[None], [Original(None, image.size)])
    exact, rounded = (regions.boxes for regions in found)
    assert best_iou(exact, rounded).min() > 0.9
    exact, rounded = (torch.from_numpy(r.features[r.labels.argsort()]) for r in found)
    assert torch.cosine_similarity(exact, rounded).min() > 0.98 and not torch.equal(exact, rounded)


@pytest.mark.parametrize("where", ANYWHERE)
@pytest.mark.parametrize(("precision", "error"), [("float32", 1e-5), ("bfloat16", 0.03)])
def test_encoding_in_sorted_batches_gives_the_librarys_vectors(bert, where, precision, error):
    rng = np.random.default_rng(0)
    texts = [" ".join(rng.choice(toy.THINGS + toy.COLOURS, n)) for n in rng.integers(1, 12, 300)]
    expected = SentenceTransformer(bert).encode(texts, normalize_embeddings=True)
    np.testing.assert_allclose(SentenceEncoder(bert, precision).encode(texts), expected, atol=error)


def test_parallel_map_keeps_the_order_and_the_thread_count():
    before, together = torch.get_num_threads(), threading.Barrier(2, timeout=30)
    torch.set_num_threads(2)

    def work(item):
        together.wait()
        return item, torch.get_num_threads()

    try:
        assert list(parallel_map(work, range(6))) == [(item, 1) for item in range(6)]
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(before)


@pytest.mark.parametrize(
    ("flags", "dtype"),
    [
        pytest.param({"sse4a", "avx512_bf16"}, torch.bfloat16, id="AMD Zen 4"),
        pytest.param({"sse4a"}, torch.float32, id="AMD Zen 3"),
        pytest.param({"avx512_bf16", "amx_tile"}, torch.bfloat16, id="Intel with AMX"),
        pytest.param({"avx512_bf16"}, torch.float32, id="Intel with AMX hidden"),
        pytest.param(set(), torch.float32, id="Intel with AVX2"),
    ],
)
def test_a_cpu_uses_bfloat16_only_if_that_is_faster(monkeypatch, tmp_path, flags, dtype):
    maker = "AuthenticAMD" if "sse4a" in flags else "GenuineIntel"
    (tmp_path / "cpuinfo").write_text(f"vendor_id\t: {maker}\nflags\t\t: fpu {' '.join(flags)}\n")
    monkeypatch.setattr("vqar_pipeline.core.device.CPU_FLAGS", tmp_path / "cpuinfo")
    assert best_dtype(torch.device("cpu")) == dtype
