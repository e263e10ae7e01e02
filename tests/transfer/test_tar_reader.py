import io
import os
import tarfile
from itertools import chain, repeat

import pytest

from hpckit.transfer import tar_reader
from hpckit.transfer.tar_writer import CHUNK

DATA = os.urandom(3000)


def archive(mode):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode=mode, format=tarfile.GNU_FORMAT) as tar:
        member = tarfile.TarInfo("a")
        member.size = len(DATA)
        tar.addfile(member, io.BytesIO(DATA))
    return stream.getvalue()


class Pieces:
    def __init__(self, *pieces):
        self._pieces = iter(pieces)

    def read(self, size):
        return next(self._pieces, b"")


def read_into(received, stream):
    for _, chunks in tar_reader.files(stream):
        for chunk in chunks:
            received += chunk


@pytest.mark.parametrize("mode", ["w", "w:gz"])
def test_nothing_that_follows_a_gap_in_the_stream_is_kept(mode):
    whole, received = archive(mode), bytearray()
    with pytest.raises(tar_reader.BrokenStream):
        read_into(received, Pieces(whole[:1500], b"", whole[2000:]))
    assert DATA.startswith(received)


@pytest.mark.parametrize("length", [0, 100, 512, 3584])
def test_a_stream_that_is_cut_anywhere_is_no_whole_archive(length):
    with pytest.raises(tar_reader.BrokenStream):
        read_into(bytearray(), io.BytesIO(archive("w")[:length]))


def header(name, form=tarfile.GNU_FORMAT, **fields):
    member = tarfile.TarInfo(name)
    for field, value in fields.items():
        setattr(member, field, value)
    return member.tobuf(form, "utf-8", "surrogateescape")


@pytest.mark.parametrize("form", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_each_format_gives_the_plain_files_whether_or_not_they_are_read(form):
    names = ["/" + "folder/" * 30 + "file", "x" * 100, "ünï \n=\udcff", "unread", "last"]
    stream = b""
    for name in names:
        stream += header("link/" * 30, form, type=tarfile.SYMTYPE, linkname="a", size=5)
        stream += header(name, form, size=len(DATA)) + DATA + bytes(-len(DATA) % 512)
        stream += header("odd", form, type=b"Z", size=512) + header("inside", form)
    found = tar_reader.files(io.BytesIO(stream + bytes(1024)))
    assert [(name, name == "unread" or b"".join(chunks) == DATA) for name, chunks in found] == [
        (name, True) for name in names
    ]


@pytest.mark.parametrize("form", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_a_size_above_8_gib_is_read_whole(form):
    size = 2**33 + 512
    pieces = chain([header("big", form, size=size)], repeat(bytes(CHUNK), size // CHUNK), [bytes(512 + 1024)])
    assert [(name, sum(map(len, chunks))) for name, chunks in tar_reader.files(Pieces(*pieces))] == [("big", size)]


@pytest.mark.parametrize(
    "damaged",
    [
        b"b" + header("a")[1:],
        b"Welcome to the cluster".ljust(512),
        header("a", size=-512),
        header("a", tarfile.PAX_FORMAT, pax_headers={"size": "-1"}),
        header("a", type=tarfile.XHDTYPE, size=8) + b"0 path=a".ljust(512, b"\0"),
        header("a", type=tarfile.GNUTYPE_LONGNAME, size=2**40),
    ],
    ids=["checksum", "text", "negative size", "negative pax size", "empty pax record", "endless name"],
)
def test_a_damaged_header_is_refused(damaged):
    with pytest.raises(tar_reader.BrokenStream, match="header"):
        read_into(bytearray(), io.BytesIO(header("first") + damaged + bytes(2048)))
