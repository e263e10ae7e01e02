import json
import sqlite3
from contextlib import closing
from dataclasses import replace
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpckit import InputError, cli, folders
from hpckit.cli import moments
from hpckit.config import clusters
from hpckit.records import Batch, Record, StepRecord, Submission
from hpckit.runs import index
from hpckit.runs.searching import comparable
from hpckit.states import State

FRIDAY = datetime(2020, 5, 8, 15)


def store(run, day, states, params=None, grid=None, args=(), **keys):
    """An old run, about which no cluster is asked."""
    created, points = FRIDAY.replace(day=day).timestamp(), f"0-{len(states) - 1}"
    batches = [Batch("main", points, points) if grid else Batch("main")]
    submission = Submission(1, created, batches, [{}, {"params": params or {}}], args)
    record = Record(run, "train", created, [StepRecord("main", grid=grid)], [submission], **keys)
    jobs = [replace(job, state=State(state)) for job, state in zip(record.fresh_jobs(), states, strict=True)]
    index.put(record := replace(record, jobs=jobs, frozen_profile=clusters.freeze(clusters.load("local"))))
    return record


@pytest.fixture
def found(capsys):
    store("a", 4, ["failed"], {"lr": "0.0003"}, tags=["base", 'é "x"'])
    store("b", 5, ["failed"], {"lr": "3e-4", "amp": "True"})
    store("c", 6, ["completed"], args=["--lr", "3E-4", "--batch-size=8"], tags=["base"], note="x")
    store("d", 7, ["completed", "failed", "timeout", "completed"], {"lr": "9"}, {"lr": ["3e-4", "1"], "n": ["0", "1"]})

    def found(*flags):
        assert cli.main(["status", *flags]) == 0
        return [line.split()[0] for line in capsys.readouterr().out.splitlines()[1:]]

    return found


@pytest.mark.parametrize(
    ("flags", "runs"),
    [
        ("--where lr=3e-4", "d/0 d/1 c b a"),
        ("--where params.lr=0.00030 --state failed --since 2020-05-05", "d/1 b"),
        ("--where lr=3e-4 --where n=1", "d/1"),
        ("--where lr=1 --where lr=3e-4 --state failed", "d b a"),
        ("--where lr=9", ""),
        ("--where amp=true", "b"),
        ("--where batch_size=8.0", "c"),
        ("--where name=train --state completed", "c"),
        ("--state timeout,completed", "c"),
        ("--tag base", "c a"),
        ("--tag x", ""),
    ],
)
def test_all_conditions_hold_for_what_is_found(found, flags, runs):
    assert found(*flags.split()) == runs.split()


def test_a_search_sees_what_was_added_resumed_and_renamed_since_the_last(found):
    assert found("--where", "lr=5") == []
    record = store("e", 8, ["failed"], {"lr": "5"})
    assert found("--where", "lr=5") == ["e"]
    resumed = record.submissions[0]._replace(number=2, layers=[{}, {"params": {"lr": "6"}}])
    index.update([replace(record, submissions=[*record.submissions, resumed])])
    assert (found("--where", "lr=5"), found("--where", "lr=6")) == ([], ["e"])
    index.annotate({"e": lambda old: replace(old, name="new", tags=["t"])})
    assert found("--where", "name=new", "--tag", "t") == ["e"]
    assert found("--tag", 'é "x"') == ["a"]
    with closing(sqlite3.connect(folders.state() / "runs.sqlite")) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (1,)


def test_a_long_answer_says_that_it_is_cut_and_a_misspelt_param_is_named(found, capsys):
    for number in range(60):
        store(f"x{number}", 1, ["cancelled"], {"optim.decay": "1"})
    assert len(found("--state", "cancelled", "--all")) == 60
    cli.main(["status", "--state", "cancelled", "--json"])
    printed = capsys.readouterr()
    assert len(json.loads(printed.out)) == 50 and "--all" in printed.err
    cli.main(["status", "--where", "decay=1"])
    assert "did you mean optim.decay?" in capsys.readouterr().err
    for flags in (["--where", "lr>=1"], ["--state", "faild"], ["--since", "12"], ["a", "--tag", "x"]):
        assert cli.main(["status", *flags]) == 2


@given(st.decimals(allow_nan=False, allow_infinity=False), st.decimals(allow_nan=False, allow_infinity=False))
def test_numbers_are_alike_just_if_they_are_equal(one, other):
    assert comparable(f"{one:e}") == comparable(f"{one:f}")
    assert (comparable(str(one)) == comparable(str(other))) == (one == other)


@given(st.text())
def test_any_text_can_be_compared(text):
    assert comparable(f" {text} ") == comparable(text)


@pytest.mark.parametrize(
    ("text", "day", "hour"),
    [("tue", 5, 0), ("Tuesday", 5, 0), ("fri", 8, 0), ("sat", 2, 0), ("yesterday", 7, 0), ("3d", 5, 15), ("1w", 1, 15)],
)
def test_since_takes_days_as_people_say_them(text, day, hour):
    assert moments.since(text, FRIDAY) == FRIDAY.replace(day=day, hour=hour).timestamp()


@given(st.text() | st.from_regex(r"\d{4}-\d\d-\d\d|\d+[dw]", fullmatch=True))
def test_since_gives_a_past_moment_or_a_message(text):
    try:
        assert moments.since(text, FRIDAY) <= FRIDAY.timestamp()
    except InputError as error:
        assert "--since" in error.problem
