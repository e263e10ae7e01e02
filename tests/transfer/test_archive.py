import io
import tarfile

import pytest

from hpckit.errors import HpckitError, UnreachableError
from hpckit.transfer.engine import Options, receive_archive
from tests.transfer.trees import contents, write


def archive(*members, mode="w"):
    """A member is a name and bytes, or a name, a type and a link's target."""
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode=mode) as tar:
        for name, *rest in members:
            info = tarfile.TarInfo(name)
            if len(rest) == 1:
                info.size = len(rest[0])
            else:
                info.type, info.linkname = rest
            tar.addfile(info, io.BytesIO(rest[0]) if info.size else None)
    return stream.getvalue()


def unpack(data, folder):
    return receive_archive(io.BytesIO(data), folder, Options(protect=True), origin="run")


@pytest.mark.parametrize("mode", ["w", "w:gz"])
def test_an_archive_lands_like_any_download(tmp_path, mode):
    out = tmp_path / "out"
    data = archive(("./r/a", b"1"), ("b", tarfile.LNKTYPE, "./r/a"), ("c", tarfile.SYMTYPE, "b"), mode=mode)
    unpack(data, out)
    assert contents(out) == {"r": None, "r/a": b"1", "b": b"1", "c": "b"}
    write(out, {"b": "mine"})
    outcome = unpack(data, out)
    assert (list(outcome.sent), outcome.kept) == ([], ["b"])


@pytest.mark.parametrize("length", [0, 700, 1024, 1100, 2048])
def test_an_archive_that_is_cut_short_leaves_nothing(tmp_path, length):
    with pytest.raises(UnreachableError, match="cut short"):
        unpack(archive(("a", b"x" * 300), ("b", b"y"))[:length], tmp_path / "out")
    assert contents(tmp_path / "out") == {}


@pytest.mark.parametrize(
    "members",
    [
        [("../outside/x", b"1")],
        [("{outside}/x", b"1")],
        [("a/../../outside/x", b"1")],
        [("door", tarfile.SYMTYPE, "../outside"), ("door/x", b"1")],
        [("door", tarfile.SYMTYPE, "../outside"), ("door/x", tarfile.SYMTYPE, "y")],
    ],
)
def test_nothing_in_an_archive_writes_outside_the_destination(tmp_path, members):
    outside = write(tmp_path / "outside", {})
    data = archive(*((name.format(outside=outside), *rest) for name, *rest in members))
    with pytest.raises(HpckitError):
        unpack(data, tmp_path / "out")
    assert contents(outside) == {}
