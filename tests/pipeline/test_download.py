import io
import json
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from vqar_pipeline.artifacts.questions import image_files
from vqar_pipeline.core import limits
from vqar_pipeline.errors import VqarError
from vqar_pipeline.readers.downloads import fetch, unpack
from vqar_pipeline.stages.download import download


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        if (body := server.files.get(self.path[1:])) is None:
            return self.send_error(404)
        tag = f'"{hash(body)}"'
        resumes = server.ranges and self.headers["If-Range"] == tag
        start = int(self.headers["Range"][6:-1]) if resumes else 0
        server.requests.append((self.path[1:], start))
        self.send_response(206 if resumes else 200)
        self.send_header("ETag", tag)
        self.send_header("Content-Length", str(len(body) - start))
        self.end_headers()
        self.wfile.write(body[start : server.cut_at])


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.requests, server.cut_at, server.ranges = {}, [], None, True
        server.url = f"http://127.0.0.1:{server.server_port}"
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def zipped(members):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as file:
        for name, content in members.items():
            file.writestr(name, content)
    return data.getvalue()


@pytest.mark.parametrize(("case", "start"), [("resumes", 599), ("no ranges", 0), ("changed", 0)])
def test_a_cut_download_ends_whole(server, tmp_path, case, start):
    server.files["f"], server.cut_at = bytes(range(250)) * 4, 600
    with pytest.raises(VqarError, match="again to resume"):
        fetch(f"{server.url}/f", tmp_path / "f")
    assert not (tmp_path / "f").exists()
    server.cut_at, server.ranges = None, case != "no ranges"
    if case == "changed":
        server.files["f"] = b"new" * 300
    fetch(f"{server.url}/f", tmp_path / "f")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == server.files
    assert server.requests[1] == ("f", start)


@pytest.mark.parametrize(
    "name", ["../out.txt", "/abs.txt", "a\\..\\..\\out.txt", "C:/out.txt", "link"]
)
def test_no_member_leads_outside(tmp_path, name):
    member = zipfile.ZipInfo(name)
    member.external_attr = (0o120777 if name == "link" else 0o644) << 16
    (tmp_path / "a.zip").write_bytes(zipped({"fine.txt": "x", member: ".."}))
    with pytest.raises(VqarError, match="leads outside"):
        unpack(tmp_path / "a.zip", tmp_path / "a")
    assert [path.name for path in tmp_path.iterdir()] == ["a.zip"]


def test_a_damaged_or_oversized_archive_leaves_nothing(tmp_path, monkeypatch):
    (tmp_path / "a.zip").write_bytes(
        zipped({"a": "fine", "b": "payload"}).replace(b"payload", b"damaged")
    )
    with pytest.raises(VqarError, match="is damaged"):
        unpack(tmp_path / "a.zip", tmp_path / "a")
    monkeypatch.setitem(limits.UNPACKED, "archive", 10)
    with pytest.raises(VqarError, match="past the limit"):
        unpack(tmp_path / "a.zip", tmp_path / "a")
    assert [path.name for path in tmp_path.iterdir()] == ["a.zip"]


def test_standard_sets_are_fetched_once_and_imported(server, empty):
    questions = [{"question_id": n, "image_id": n, "question": "Why?"} for n in (1, 2)]
    answers = [{"question_id": n, "answers": [{"answer": "so"}]} for n in (1, 2)]
    gqa = {"0042": {"imageId": "1", "question": "Why?", "answer": "so"}}
    server.files = {
        "v2_Questions_Val_mscoco.zip": zipped(
            {"v2_OpenEnded_mscoco_val2014_questions.json": json.dumps({"questions": questions[:1]})}
        ),
        "v2_Annotations_Val_mscoco.zip": zipped(
            {"v2_mscoco_val2014_annotations.json": json.dumps({"annotations": answers[:1]})}
        ),
        "val2014.zip": zipped({"val2014/COCO_val2014_000000000001.jpg": "val"}),
        "train2014.zip": zipped({"train2014/COCO_train2014_000000000002.jpg": "train"}),
        "vqacp_v2_test_questions.json": json.dumps(questions).encode(),
        "vqacp_v2_test_annotations.json": json.dumps(answers).encode(),
        "questions1.2.zip": zipped({"testdev_balanced_questions.json": json.dumps(gqa)}),
    }
    with pytest.raises(VqarError, match="404"):
        download(empty, "vqa-v2", ["train"], mirror=server.url)
    assert not empty.root.exists()
    for _ in range(2):
        assert download(empty, "vqa-v2", ["val"], mirror=server.url)["val"].summary["answered"] == 1
    download(empty, "vqa-cp-v2", ["test"], mirror=server.url)
    download(empty, "gqa", ["testdev"], images=False, mirror=server.url)
    assert [path.read_text() for path in image_files(empty, "test").values()] == ["val", "train"]
    assert empty.splits() == ["test", "testdev", "val"]
    assert sorted(name for name, _ in server.requests) == sorted(server.files)


def test_a_failure_says_how_to_bring_the_files_by_hand(server, empty):
    files = {
        "questions": [{"question_id": 1, "image_id": 1, "question": "Why?"}],
        "annotations": [{"question_id": 1, "answers": [{"answer": "so"}]}],
    }
    folder = empty.root / "downloads"
    for role, rows in files.items():
        name = f"vqacp_v2_test_{role}.json"
        with pytest.raises(VqarError, match=f"get {name} by hand, from https.*--mirror") as failure:
            download(empty, "vqa-cp-v2", ["test"], images=False, mirror=server.url)
        assert f"Put a copy in {folder} " in str(failure.value)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(json.dumps(rows))
    stamps = download(empty, "vqa-cp-v2", ["test"], images=False, mirror=server.url)
    assert stamps["test"].summary["answered"] == 1
