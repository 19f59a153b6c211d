"""`download`, against a server on loopback that serves small mock repositories."""

import io
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from crack_tf.data import download, downloading
from crack_tf.data.checking import check_data
from crack_tf.data.public_sets import PUBLIC_SETS

ROBOFLOW = "segmentation_model/Spalling and exposed rebar.v1i.yolov8"
# For each set, each archive's paths, and their destinations.
FILES = {
    "deepcrack": [
        {
            "DeepCrack/train_img/11111.jpg": "train/images/11111.jpg",
            "DeepCrack/train_lab/11111.png": "train/masks/11111.png",
            "DeepCrack/train_img/11123-4.jpg": "val/images/11123-4.jpg",
            "DeepCrack/train_lab/11123-4.png": "val/masks/11123-4.png",
            "DeepCrack/test_img/11125.jpg": "test/images/11125.jpg",
            "DeepCrack/test_lab/11125.png": "test/masks/11125.png",
            "DeepCrack/test_img/../../../outside.jpg": None,
            "results/plot.png": None,
        }
    ],
    "crack500": [
        {
            "crack500/train/a.jpg": "train/images/a.jpg",
            "crack500/label/a.png": "train/masks/a.png",
            "crack500/val/b.jpg": "train/images/b.jpg",
            "crack500/val_label/b.png": "train/masks/b.png",
            "CFD/train/c.jpg": None,
        },
        {
            "CRACK500/val/img/d.jpg": "val/images/d.jpg",
            "CRACK500/val/labelcol/d.png": "val/masks/d.png",
            "CRACK500/test/img/e.jpg": "test/images/e.jpg",
            "CRACK500/test/labelcol/e.png": "test/masks/e.png",
            "CRACK500/test/img/20160307_164143_641_361.jpg": None,  # It has no mask.
            "CRACK500/train/labelcol/f.png": None,
        },
    ],
    "metu": [
        {
            "dataset/Positive/1.jpg": "Positive/1.jpg",
            "dataset/Negative/1.jpg": "Negative/1.jpg",
            "dataset/Segmentation/Positive/1.jpg": None,
        }
    ],
    "sdnet2018": [
        {
            "Dataset/Decks/Cracked/7001-1.jpg": "Decks/Cracked/7001-1.jpg",
            "Dataset/Decks/Non-cracked/7001-2.jpg": "Decks/Non-cracked/7001-2.jpg",
        }
    ],
    "spalling_rebar": [
        {
            f"{ROBOFLOW}/data.yaml": "data.yaml",
            f"{ROBOFLOW}/train/images/a.rf.1.jpg": "train/images/a.rf.1.jpg",
            f"{ROBOFLOW}/train/labels/a.rf.1.txt": "train/labels/a.rf.1.txt",
            f"{ROBOFLOW}/valid/images/b.rf.2.jpg": "val/images/b.rf.2.jpg",
            f"{ROBOFLOW}/valid/labels/b.rf.2.txt": "val/labels/b.rf.2.txt",
            f"{ROBOFLOW}/train/labels.cache": None,
        }
    ],
}


def create_file_content(path):
    """Returns a distinct image for each path, or a label."""
    if path.endswith(".jpg"):
        pixels = np.random.default_rng(list(path.encode())).integers(256, size=(24, 32, 3))
    elif path.endswith(".png"):
        pixels = 255 * np.eye(24, 32)
    else:
        return b"names: [spalling]" if path.endswith(".yaml") else b"0 0.5 0.5 0.4 0.4"
    file = io.BytesIO()
    Image.fromarray(pixels.astype("uint8")).save(file, "JPEG" if pixels.ndim == 3 else "PNG")
    return file.getvalue()


def create_archive(paths):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for path in paths:
            archive.writestr(f"repository-commit/{path}", create_file_content(path))
    return file.getvalue()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requested_paths.append(self.path)
        if self.path not in self.server.archives:
            return self.send_error(404)
        body = self.server.archives[self.path]
        self.send_response(200)
        if self.server.sends_content_length:
            self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body[: self.server.max_body_bytes])

    def log_message(self, *arguments):
        """Keeps the server out of the output that the tests read."""


def get_archive_path(name, index=0):
    archive = PUBLIC_SETS[name].archives[index]
    return f"/{archive.repository}/archive/{archive.commit}.zip"


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CRACK_TF_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(autouse=True)
def server(cache, tmp_path, monkeypatch):
    """Mocks GitHub, and pins each set to the files that `FILES` expects of it."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.archives, server.requested_paths, server.sends_content_length, server.max_body_bytes = (
        {},
        [],
        True,
        None,
    )
    server.url = f"http://127.0.0.1:{server.server_port}"
    for name, archives in FILES.items():
        expected = tmp_path / "expected" / name
        for index, destinations in enumerate(archives):
            server.archives[get_archive_path(name, index)] = create_archive(destinations)
            for path in filter(destinations.get, destinations):
                (expected / destinations[path]).parent.mkdir(parents=True, exist_ok=True)
                (expected / destinations[path]).write_bytes(create_file_content(path))
        pinned = replace(PUBLIC_SETS[name], sha256=downloading.compute_digest(expected))
        monkeypatch.setitem(PUBLIC_SETS, name, pinned)
    monkeypatch.setattr(downloading, "GITHUB_URL", server.url)
    monkeypatch.delenv("CRACK_TF_MIRROR", raising=False)
    monkeypatch.setenv("no_proxy", "*")
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def list_cache(cache):
    return [path.name for path in cache.iterdir() if path.suffix != ".lock"]


@pytest.mark.parametrize(
    ("name", "kind", "image_counts"),
    [
        ("deepcrack", "masks", {"train": 1, "val": 1, "test": 1}),
        ("crack500", "masks", {"train": 2, "val": 1, "test": 1}),
        ("metu", "class directories", {"metu": 2}),
        ("sdnet2018", "class directories", {"sdnet2018": 2}),
        ("spalling_rebar", "boxes", {"train": 1, "val": 1}),
    ],
)
def test_downloaded_dataset_is_readable(name, kind, image_counts, cache):
    check = check_data(download(name))

    assert check.kind == kind
    assert all("too few images" in problem for problem in check.problems)
    assert {split: len(examples) for split, examples in check.splits.items()} == image_counts
    assert list_cache(cache) == [name]


def test_progress_credit_and_terms_are_printed(capsys):
    directory = download("deepcrack")

    output = capsys.readouterr()
    assert "Liu" in output.out and "Non-commercial" in output.out
    assert (directory / "TERMS.md").read_text() == output.out
    assert "deepcrack: 100%" in output.err


def test_copied_cache_needs_no_server(server, cache, tmp_path):
    download("metu")
    copy = cache.rename(tmp_path / "usb drive")

    assert download("metu", cache=copy) == copy / "metu"
    assert len(server.requested_paths) == 1


def test_concurrent_calls_download_once(server, cache):
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(download, ["metu", "metu"])) == [cache / "metu"] * 2
    assert len(server.requested_paths) == 1


def test_mirror_is_http_or_file_url(server, tmp_path, monkeypatch):
    server.archives["/mirror" + get_archive_path("metu")] = server.archives.pop(
        get_archive_path("metu")
    )
    monkeypatch.setenv("CRACK_TF_MIRROR", f"{server.url}/mirror/")
    assert (download("metu") / "Positive/1.jpg").is_file()

    file = Path(f"{tmp_path}/stick{get_archive_path('sdnet2018')}")
    file.parent.mkdir(parents=True)
    file.write_bytes(server.archives[get_archive_path("sdnet2018")])
    assert (download("sdnet2018", mirror=(tmp_path / "stick").as_uri()) / "Decks").is_dir()
    assert server.requested_paths == ["/mirror" + get_archive_path("metu")]


@pytest.mark.parametrize("sends_content_length", [True, False])
def test_truncated_download_leaves_no_files_and_can_be_retried(sends_content_length, server, cache):
    server.sends_content_length, server.max_body_bytes = sends_content_length, 500
    with pytest.raises(OSError, match="closed after 500" if sends_content_length else "not a zip"):
        download("metu")
    assert list_cache(cache) == []

    server.max_body_bytes = None
    assert (download("metu") / "Positive/1.jpg").is_file()


def test_missing_second_archive_leaves_no_files(server, cache):
    del server.archives[get_archive_path("crack500", 1)]
    with pytest.raises(OSError, match=r"MedT_Crack_Seg.*404.*CRACK_TF_MIRROR"):
        download("crack500")
    assert list_cache(cache) == []


def test_keyboard_interrupt_leaves_no_files(cache, monkeypatch):
    def interrupt(directory):
        raise KeyboardInterrupt

    monkeypatch.setattr(downloading, "compute_digest", interrupt)
    with pytest.raises(KeyboardInterrupt):
        download("metu")
    assert list_cache(cache) == []


def test_staging_directory_and_empty_directory_are_not_cache_hits(cache):
    (cache / ".metu.partial").mkdir(parents=True)
    (cache / ".metu.partial/truncated.jpg").touch()
    (cache / "metu").mkdir()

    assert {path.name for path in download("metu").iterdir()} == {
        "Negative",
        "Positive",
        "TERMS.md",
    }
    assert list_cache(cache) == ["metu"]


def test_checksum_mismatch_is_rejected(server, cache):
    server.archives[get_archive_path("metu")] = create_archive(["dataset/Positive/1.jpg"])
    with pytest.raises(OSError, match="SHA-256 of metu"):
        download("metu")
    assert list_cache(cache) == []


def test_invalid_arguments_are_rejected(server):
    with pytest.raises(ValueError, match=r"one of \['deepcrack'.*got 'DeepCrack'"):
        download("DeepCrack")
    with pytest.raises(ValueError, match="must begin with https://"):
        download("metu", mirror="archives/")
    assert server.requested_paths == []
