import io
import os
import tarfile

import pytest

from hpckit.transfer import tar_reader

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
    for _, chunks in tar_reader.members(stream):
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
