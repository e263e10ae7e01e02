from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpckit import InputError
from hpckit.config.units import Duration, Memory, format_indices, parse_indices


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("90m", 5400),
        ("1d12h", 129600),
        ("12:00:00", 43200),
        ("100:00:00", 360000),
        ("2-00:00:00", 172800),
        ("2-12", 216000),
        ("1-02:30", 95400),
        ("1.5h", 5400),
        ("1.1h", 3960),
        ("2 Hours 5 min", 7500),
        ("30\u00a0s", 30),
    ],
)
def test_a_time_means_what_it_says(text, seconds):
    assert Duration.parse(text).seconds == seconds


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("45:00", "45m to Slurm and 1d21h to LSF"),
        ("1:30", "write 1m30s or 1h30m"),
        ("12", "write 12m or 12h"),
        ("0h", "no time"),
        ("1:75:00", "not a time"),
        ("-1h", "not a time"),
    ],
)
def test_an_ambiguous_or_wrong_time_is_refused(text, expected):
    with pytest.raises(InputError, match=expected):
        Duration.parse(text)


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("32G", "32G"),
        ("32GB", "32G"),
        ("32 GiB", "32G"),
        ("32gb", "32G"),
        ("0.5G", "512M"),
        ("1T", "1024G"),
        ("1K", "1M"),
    ],
)
def test_a_size_is_written_in_whole_units(text, written):
    assert str(Memory.parse(text)) == written


@pytest.mark.parametrize("text", ["32", "0G", "1,5G", "G", "32 GX"])
def test_a_size_without_a_clear_meaning_is_refused(text):
    with pytest.raises(InputError):
        Memory.parse(text)


@given(st.integers(1, 10**9))
def test_times_and_sizes_read_back_as_they_print(number):
    assert Duration.parse(str(Duration(number))) == Duration(number)
    assert Memory.parse(str(Memory(number))) == Memory(number)


@given(st.sets(st.integers(0, 60), min_size=1))
def test_indices_read_back_as_they_print(indices):
    assert parse_indices(format_indices(sorted(indices))) == tuple(sorted(indices))


@given(st.text() | st.text("0123456789:-., dhmsGiB²٣"))
def test_any_text_is_parsed_or_refused(text):
    for parse, is_sound in (
        (Duration.parse, lambda time: time.seconds > 0),
        (Memory.parse, lambda size: size.mib > 0),
        (parse_indices, lambda indices: list(indices) == sorted(set(indices))),
    ):
        with suppress(InputError):
            assert is_sound(parse(text))
