import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from hpckit.schedulers.slurm import tokenizer
from hpckit.schedulers.tokenizer import Option
from tests.importing.scripts import requested
from tests.schedulers.options import TRICKY, read

OPTIONS = st.one_of(
    st.builds(Option, st.sampled_from(["comment", "partition", "job-name", "mem", "nice"]), TRICKY, st.just(0)),
    st.builds(Option, st.sampled_from(["hold", "exclusive", "requeue"]), st.none(), st.just(0)),
)


@given(st.lists(OPTIONS, max_size=5))
def test_options_that_are_spelled_on_one_line_are_read_back_the_same(options):
    assert read(tokenizer, " ".join(map(tokenizer.spell, options)) + " # -p x") == options


@given(
    st.sampled_from([("partition", "p", 4), ("account", "A", 4), ("cpus-per-task", "c", 10), ("qos", "q", 2)]),
    st.integers(0, 9),
    st.sampled_from(
        ["--{cut}={v}", "--{cut} {v}", "--{cut}='{v}'", '--{cut}\t"{v}"', "-{l}{v}", "-{l} {v}", "-Q{l}{v}"]
    ),
    st.from_regex(r"[a-z0-9]{1,4}", fullmatch=True),
)
def test_every_spelling_of_an_sbatch_option_is_the_same_option(option, more, form, value):
    name, letter, shortest = option
    text = form.format(cut=name[: shortest + more], l=letter, v=value)
    assert read(tokenizer, text)[-1] == Option(name, value, 0)


@pytest.mark.cluster
@settings(max_examples=5)
@given(st.lists(TRICKY.map(lambda text: f"a{text}z"), min_size=6, max_size=6))
@example(["mkdir -p out"])
def test_slurm_reads_a_value_as_it_was_spelled(cluster, values):
    headers = [tokenizer.spell(Option("comment", value, 0)) for value in values]
    jobs = requested(cluster, [f"#!/bin/sh\n#SBATCH {header}\ntrue" for header in headers])
    assert [job["Comment"] for job in jobs] == values
