import hashlib
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pooch
import pytest

from tests.datasets.files import msrc_voc_bytes, usps_bytes
from tml.datasets import load_msrc_voc
from tml.datasets._folder import read_file
from tml.datasets._readers import read_usps
from tml.datasets._remotes import REMOTES, Remote

NAME, CONTENT = "MSRC_vs_VOC.mat", msrc_voc_bytes()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        self.send_response(503 if len(self.server.requests) <= self.server.n_failures else self.server.status)
        if self.path.endswith(".gz") and self.server.marks_gzip:
            self.send_header("Content-Encoding", "gzip")
        self.send_header("Content-Length", len(self.server.content))
        self.end_headers()
        self.wfile.write(self.server.content[: self.server.cut])

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.content, server.status, server.cut, server.requests = CONTENT, 200, None, []
        server.n_failures, server.marks_gzip = 0, False
        monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=lambda seconds: None))
        folder = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setitem(REMOTES, NAME, Remote(folder, hashlib.sha256(CONTENT).hexdigest()))
        monkeypatch.setitem(REMOTES, "zip.test.gz", Remote(folder, None))
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()


def test_tests_know_no_real_address():
    assert {remote.folder for remote in REMOTES.values()} == {"blocked://tests"}


def test_a_missing_file_is_downloaded_once(server, tmp_path, monkeypatch):
    monkeypatch.setenv("TML_DATA", str(folder := tmp_path / "new" / "folder"))
    for _ in range(2):
        assert load_msrc_voc().data.shape == (2799, 240)
    assert server.requests == [f"/{NAME}"]
    assert [(path.name, path.read_bytes()) for path in folder.iterdir()] == [(NAME, CONTENT)]


def test_a_terminal_gets_a_progress_bar(server, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr("tqdm.tqdm.monitor_interval", 0)
    load_msrc_voc(data_home=tmp_path)
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("fault", "cause"),
    [({"status": 404}, "404"), ({"cut": 100}, "Incomplete"), ({"content": CONTENT + b"\0"}, "SHA256")],
    ids=["missing", "cut", "changed"],
)
def test_a_failed_download_leaves_nothing_and_says_what_to_do(server, tmp_path, fault, cause):
    vars(server).update(fault)
    with pytest.raises(OSError, match=cause) as error:
        load_msrc_voc(data_home=tmp_path)
    assert f"/{NAME} as {tmp_path / NAME}" in str(error.value)
    assert not list(tmp_path.iterdir())


def test_a_file_without_a_checksum_is_kept_only_if_its_counts_are_right(server, tmp_path):
    for server.content in (b"<html>Please log in</html>", usps_bytes([200] * 9 + [207])):
        with pytest.raises(OSError, match="could not be downloaded"):
            read_file("zip.test.gz", read_usps, tmp_path, True)
        assert not list(tmp_path.iterdir())
    server.content = usps_bytes()
    assert read_file("zip.test.gz", read_usps, tmp_path, True)[0].shape == (2007, 256)


def test_ctrl_c_leaves_nothing(server, tmp_path, monkeypatch):
    download = pooch.HTTPDownloader.__call__

    def interrupted(*arguments, **options):
        download(*arguments, **options)
        raise KeyboardInterrupt

    monkeypatch.setattr(pooch.HTTPDownloader, "__call__", interrupted)
    with pytest.raises(KeyboardInterrupt):
        load_msrc_voc(data_home=tmp_path)
    assert not list(tmp_path.iterdir())


def test_without_downloads_the_error_says_which_file_to_put_where(server, tmp_path, monkeypatch):
    with pytest.raises(FileNotFoundError) as error:
        load_msrc_voc(data_home=tmp_path, download=False)
    assert f"/{NAME} as {tmp_path / NAME}" in str(error.value)
    monkeypatch.setitem(sys.modules, "pooch", None)
    with pytest.raises(ImportError, match=r"transfer-metric-learning\[datasets\]"):
        load_msrc_voc(data_home=tmp_path)
    assert not server.requests


def test_a_download_is_retried_and_is_as_readable_as_any_new_file(server, tmp_path):
    server.n_failures = 2
    load_msrc_voc(data_home=tmp_path)
    (tmp_path / "other").touch()
    assert (tmp_path / NAME).stat().st_mode == (tmp_path / "other").stat().st_mode


def test_a_gzip_file_that_is_called_an_encoding_is_kept_as_it_is(server, tmp_path):
    server.content, server.marks_gzip = usps_bytes(), True
    read_file("zip.test.gz", read_usps, tmp_path, True)
    assert (tmp_path / "zip.test.gz").read_bytes() == server.content
