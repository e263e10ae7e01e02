"""A job's log comes back byte for byte through a task log that would alter it."""

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from hpckit.backends.determined import log_relay

pytestmark = pytest.mark.offline

AWKWARD = st.sampled_from([b"\\", b"\\c\n", b"\\x0d", b"\r", b"\n", b"\0", b"INFO: ", b"7| ", "é".encode() * 900])


@given(st.lists(AWKWARD | st.binary(max_size=8)).map(b"".join), st.integers(0, 10**12))
@example(b"\xff" * 5000, 0)
def test_any_bytes_become_short_lines_of_text_and_come_back(data, offset):
    lines = log_relay.encode(data, offset).splitlines(keepends=True)
    assert all(len(line) < 8191 and b"\0" not in line for line in lines)
    found = b""
    for start, piece in (log_relay.decode(line.decode()) for line in lines):
        assert start == offset + len(found)
        found += piece
    assert found == data


@pytest.mark.cluster
def test_a_long_log_comes_whole_and_its_tail_comes_without_the_rest(alice, master):
    alice.wait(alice.submit("seq 20000; printf 'INFO: 10%%\\r100%%\\n'"))
    numbers = [f"{n}\n" for n in range(1, 20001)]
    last = "INFO: 10%\n100%\n"  # The test's pipe reads a carriage return as a line's end.
    assert alice.log("job") == "".join(numbers) + last
    master.exchanges.clear()
    assert alice("logs", "--tail", "3").stdout == "".join(numbers[-2:]) + last
    assert sum(len(each["replies"]) for each in master.exchanges) < 15000
    assert alice("logs", "--tail", "5001").stdout == "".join(numbers[-5000:]) + last


@pytest.mark.cluster
def test_following_asks_only_for_what_is_new(alice, master):
    job = alice.job("seq 3000; for n in 1 2 3 4; do sleep 1; echo late; done")
    assert alice("submit", job, "--follow").stdout.splitlines() == [*map(str, range(1, 3001)), *["late"] * 4]
    assert sum(len(each["replies"]) for each in master.exchanges) < 2 * 3000
