import shutil
from pathlib import Path

import pytest
import torch
from filelock import FileLock

from tests import tiny_marian, toy
from vqar_pipeline.core.pretrained import hub_options
from vqar_pipeline.language import entailment
from vqar_pipeline.workspace import Workspace


def pytest_addoption(parser):
    parser.addoption("--kills", type=int, default=2, help="SIGKILLs for each stage and the trainer")


# They go first, so that no worker is left alone with one at the end.
SLOWEST = ("test_workers.py", "test_effects.py", "test_kills.py", "test_processes.py")


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.name not in SLOWEST)
    if not torch.cuda.is_available():
        for item in items:
            if item.get_closest_marker("gpu"):
                item.add_marker(pytest.mark.skip(reason="no CUDA device"))


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VQAR_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("VQAR_WORKSPACE", raising=False)
        yield


@pytest.fixture(scope="session")
def reference_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the reference data is not beside the checkout, in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def bert(tmp_path_factory):
    return toy.tiny_bert(tmp_path_factory.mktemp("bert"))


@pytest.fixture(scope="session")
def made_once(tmp_path_factory, request):
    """A folder that `make` fills once for all of xdist's workers."""
    root = tmp_path_factory.getbasetemp()
    root = root.parent if hasattr(request.config, "workerinput") else root

    def folder_of(name, make):
        with FileLock(root / f"{name}.lock"):
            if not (done := root / f"{name}.done").exists():
                (root / name).mkdir(exist_ok=True)
                make(root / name)
                done.touch()
        return root / name

    return folder_of


@pytest.fixture(scope="session")
def marian(made_once):
    return made_once("marian", tiny_marian.save)


@pytest.fixture(scope="session")
def prepared(tmp_path_factory, bert):
    """A toy workspace with every artifact. Tests must not write to it."""
    return toy.build(tmp_path_factory.mktemp("toy"), bert)


@pytest.fixture
def workspace(prepared, tmp_path):
    return Workspace(shutil.copytree(prepared.root, tmp_path / "workspace"))


@pytest.fixture
def empty(tmp_path):
    return Workspace(tmp_path / "workspace")


@pytest.fixture(scope="session", autouse=True)
def no_large_entailment_model():
    """It takes 1.6 GB and seconds for a few pairs, so a test that reaches it is a mistake."""

    def options(name):
        assert not name.startswith(entailment.DEFAULT_ENTAILMENT), "set `entailment` to None"
        return hub_options(name)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(entailment, "hub_options", options)
        yield
