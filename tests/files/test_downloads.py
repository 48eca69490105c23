"""Pinned downloads, from a server on loopback."""

import hashlib
import logging
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread

import pytest

from biasaudit.api import Context, InputError, RemoteFile
from biasaudit.files.downloads import obtain

CONTENT = b"pinned bytes"


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self.send_response(404 if self.path == "/missing" else 200)
        self.send_header("Content-Length", str(len(CONTENT)))
        self.end_headers()
        self.wfile.write({"/wrong": CONTENT.upper(), "/cut": CONTENT[:4]}.get(self.path, CONTENT))


@pytest.fixture
def remote(monkeypatch):
    monkeypatch.delenv("BIASAUDIT_DATA", raising=False)
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        home, sha256 = f"http://127.0.0.1:{server.server_port}", hashlib.sha256(CONTENT).hexdigest()
        yield lambda path: RemoteFile("set/file.txt", home + path, sha256)
        server.shutdown()


def test_a_file_is_downloaded_once_and_again_if_damaged(remote, caplog):
    caplog.set_level(logging.INFO, "biasaudit")
    path = obtain(remote("/good"))
    assert obtain(remote("/missing")).read_bytes() == CONTENT
    assert "not the pinned one" not in caplog.text
    path.write_text("damaged")
    assert obtain(remote("/good")).read_bytes() == CONTENT
    assert "not the pinned one" in caplog.text


@pytest.mark.parametrize("path", ["/wrong", "/cut", "/missing"])
def test_a_failed_download_leaves_nothing(remote, path):
    with pytest.raises(InputError, match="BIASAUDIT_DATA"):
        obtain(remote(path))
    files = {file.name for file in Path("cache").rglob("*") if file.is_file()}
    assert files == {"CACHEDIR.TAG"}


def test_a_mirror_is_used_and_checked(remote, monkeypatch):
    monkeypatch.setenv("BIASAUDIT_DATA", "mirror")
    Path("mirror/set").mkdir(parents=True)
    Path("mirror/set/file.txt").write_bytes(CONTENT)
    assert obtain(remote("/missing")) == Path("mirror/set/file.txt")
    Path("mirror/set/file.txt").write_text("edited")
    with pytest.raises(InputError, match="not the pinned file"):
        obtain(remote("/good"))


def test_a_full_disk_leaves_nothing(remote):
    resource = pytest.importorskip("resource")
    Context().cache("data")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4, limits[1]))  # Writes fail from the fifth byte on.
    try:
        with pytest.raises(InputError, match="File too large"):
            obtain(remote("/good"))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(Path("cache/data/set").iterdir())
