import gzip
import hashlib
import os
import struct
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trainer import mnist
from trainer.errors import InputError

FASHION = Path("/usr/share/datasets/fashion-mnist")
IMAGES = mnist.images(mnist.SAMPLE)[0][:20]
IDX = struct.pack(">4I", 0x803, 20, 28, 28) + IMAGES.tobytes()


@pytest.mark.slow
@pytest.mark.skipif(not FASHION.exists() and not os.environ.get("CI"), reason="needs dataset-fashion-mnist")
def test_the_sample_is_the_start_of_the_published_idx_files():
    for read in (mnist.images, mnist.labels):
        assert [len(part) for part in read(FASHION)] == [60000, 10000]
        for sample, whole in zip(read(mnist.SAMPLE), read(FASHION), strict=True):
            assert np.array_equal(sample, whole[: len(sample)])


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_lone_idx_file_gives_its_last_tenth_to_validation(tmp_path, pack):
    (tmp_path / "images").write_bytes(pack(IDX))
    training, validation = mnist.images(tmp_path / "images")
    assert np.array_equal(training, IMAGES[:18]) and np.array_equal(validation, IMAGES[18:])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("cut", IDX[:-1], "header promises"),
        ("cut.gz", gzip.compress(IDX)[:-20], "can't read"),
        ("labels", struct.pack(">2I", 0x801, 3) + b"abc", "expected 28x28 images"),
        ("page", b"<html>", "neither a .npz file nor an IDX file"),
        ("page.npz", b"<html>", "can't read it as a NumPy archive"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_file_is_refused_with_the_cause(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        mnist.images(tmp_path / name)


def test_images_already_scaled_to_one_are_refused_rather_than_learnt_as_black(tmp_path):
    np.savez(tmp_path / "mnist.npz", x_train=IMAGES / 255, x_test=IMAGES / 255)
    with pytest.raises(InputError, match="float64"):
        mnist.images(tmp_path)


@settings(max_examples=50)
@given(st.sampled_from([b"", b"\0\0\x08\x01", b"\0\0\x08\x03", b"\x1f\x8b"]), st.binary())
def test_any_short_file_is_refused_without_a_traceback(tmp_path_factory, start, rest):
    path = tmp_path_factory.getbasetemp() / "any-idx"
    path.write_bytes(start + rest[:700])
    with pytest.raises(InputError):
        mnist.images(path)


@pytest.fixture
def url(tmp_path, monkeypatch):
    monkeypatch.setenv("KERAS_HOME", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=mnist.SAMPLE.parent)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}/{mnist.SAMPLE.name}"
        server.shutdown()


def test_the_download_happens_once(url):
    checksum = hashlib.sha256(mnist.SAMPLE.read_bytes()).hexdigest()
    path = mnist.download(url, checksum)
    assert path.read_bytes() == mnist.SAMPLE.read_bytes()
    assert mnist.download(url + "-gone", checksum) == path


@pytest.mark.parametrize(("suffix", "message"), [("", "checksum differs"), ("-gone", "404")])
def test_a_failed_download_keeps_nothing_and_suggests_data_path(url, tmp_path, suffix, message):
    with pytest.raises(InputError, match=f"{message}.*\n.*--data_path"):
        mnist.download(url + suffix)
    assert not list(tmp_path.rglob("*.npz"))
