import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpckit.schedulers.lsf import tokenizer
from hpckit.schedulers.tokenizer import Option
from tests.schedulers.options import TRICKY, read

# bsub has no escapes, so a value holds at most one kind of quote.
VALUE = TRICKY.map(str.strip).filter(lambda text: text and not {'"', "'"} <= set(text))
OPTIONS = st.one_of(
    st.builds(Option, st.sampled_from(["-Jd", "-R", "-n", "-nnodes", "-gpu"]), VALUE, st.just(0)),
    st.builds(Option, st.sampled_from(["-x", "-N", "-Ne", "-rn"]), st.none(), st.just(0)),
)


@given(st.lists(OPTIONS, max_size=5))
def test_options_that_are_spelled_on_one_line_are_read_back_the_same(options):
    assert read(tokenizer, " ".join(map(tokenizer.spell, options)) + " # -p x") == options


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-n4 -W1:30", [("-n", "4"), ("-W", "1:30")]),
        ("-nnodes 4 -Jd x -oo log", [("-nnodes", "4"), ("-Jd", "x"), ("-oo", "log")]),
        ('-qgpu -R"span[hosts=1]" -Rib', [("-q", "gpu"), ("-R", "span[hosts=1]"), ("-R", "ib")]),
        ("-gpu - -x", [("-gpu", "-"), ("-x", None)]),
    ],
)
def test_bsubs_attached_values_are_told_from_its_longer_options(text, expected):
    assert [option[:2] for option in read(tokenizer, text)] == expected
