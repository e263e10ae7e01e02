"""`metrics`, several runs, groups and plots."""

import csv
import io
import json
import os
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpckit import cli
from hpckit.runs import job_params
from hpckit.runs.results import parsing

slow = pytest.mark.slow


def metrics(user, run, *flags):
    done = user("results", run, "--json", *flags)
    return [row["metrics"] for row in json.loads(done.stdout)], done.stderr


@slow
def test_each_point_has_its_own_metrics_even_in_a_shipped_folder(user):
    user.write("outputs/old/metrics.json", '{"shipped": 1}')
    user.write("config.json", '{"config": 1}')
    command = """cat config.json; [ $n != 2 ] || exit 0
        mkdir -p outputs/a outputs/b; echo '{"x": 0, "y": 0}' >outputs/b/metrics.json; touch -d 2020-01-01 outputs/b/*
        echo "{\\"x\\": $n}" >outputs/a/metrics.json"""
    run = user.wait(user.submit(command, sweep={"n": [0, 1, 2]}, metrics=["outputs/**/metrics.json", "./*.json"]))
    assert run["state"] == "completed"
    found, said = metrics(user, run["id"])
    assert found == [{"x": 0, "y": 0}, {"x": 1, "y": 0}, {}]
    assert "differ in x" in said and f"no metrics:\n  {run['id']}/2" in said
    assert metrics(user, f"{run['id']}/1", "--read", "outputs/a/*.json")[0] == [{"x": 1}]


@slow
def test_in_place_a_file_counts_only_for_the_one_point_that_it_can_be_from(user, tmp_path):
    os.utime(user.write("../work/0-old.json", '{"old": 1}'), (1e9, 1e9))
    command = """echo "{\\"x\\": $n}" | tee $n-new.json >all.json"""
    run = user.wait(user.submit(command, chdir=str(tmp_path / "work"), sweep={"n": [0, 1]}, metrics="$n-*.json"))["id"]
    assert metrics(user, run)[0] == [{"x": 0}, {"x": 1}]
    found, said = metrics(user, run, "--read", "all.json")
    assert found == [{}, {}] and "any point may have written" in said
    os.utime(tmp_path / "work/1-new.json", (4e9, 4e9))
    found, said = metrics(user, run)
    assert found == [{"x": 0}, {}] and "something else has written" in said


@slow
def test_runs_are_compared_and_only_completed_seeds_are_averaged_and_drawn(user):
    command = """echo "{\\"acc\\": $((seed * 2 + epochs)), \\"\\$x_\\": $odd}" >metrics.json; [ $seed != 9 ]"""
    points = [{"lr": "0.001", "seed": 1}, {"lr": "1e-3", "seed": 3, "odd": "NaN"}, {"lr": "0.001", "seed": 9}]
    user.wait(user.submit(command, name="a", params={"epochs": 0, "odd": 1, "net": "$\\x"}, sweep=points))
    user.wait(user.submit(command, name="b", params={"epochs": 5, "odd": 1, "net": "$\\x", "lr": "0.1", "seed": 0}))
    table = user("results", "a", "b").stdout
    assert table.split("\n")[0].split() == [
        "RUN",
        "NAME",
        "POINT",
        "STATE",
        "lr",
        "seed",
        "odd",
        "epochs",
        "acc",
        "$x_",
        "CODE",
    ]
    assert table.endswith("\nParams of all: net=$\\x\n")
    done = user("results", "a", "b", "--group-by", "lr", "--sort", "acc", "--descending", "--csv")
    rows = list(csv.DictReader(io.StringIO(done.stdout)))
    assert [(row["lr"], row["jobs"], row["acc.mean"], row["acc.std"][:5], row["$x_.n"]) for row in rows] == [
        ("0.1", "1", "5.0", "", "1"),
        ("0.001", "2", "4.0", "2.828", "1"),
    ]
    assert "/2: failed" in done.stderr and "over: seed, odd" in done.stderr
    assert "4 \u00b1 2.8  1 (of 1)" in user("results", "a", "--group-by", "lr").stdout
    assert "did you mean seed?" in user("results", "a", "--group-by", "sed", status=2).stderr
    assert "acc, $x_" in user("results", "a", "--plot", "p.svg", status=2).stderr
    user("results", "a", "b", "--plot", "p.svg", "--metric", "$x_", "--group-by", "lr,net")
    assert all(f">{label}<" in (user.project / "p.svg").read_text() for label in ("$x_", "lr", "$\\x"))
    user("results", "a", "b", "--plot", "p.png", "--sort", "acc")
    assert (user.project / "p.png").read_bytes().startswith(b"\x89PNG")


@slow
@pytest.mark.parametrize("keys", [{}, {"sweep": {"n": [0]}}, {"metrics": "*.json"}])
def test_metrics_outlast_a_resume_only_if_it_keeps_the_params(user, keys):
    command = """[ "$HPCKIT_ATTEMPT" != 1 ] || echo '{"x": 1}' >metrics.json; [ $mode = b ]"""
    run = user.wait(user.submit(command, params={"mode": "a"}, **keys))["id"]
    user("resume", run, "--time", "5m", "--follow", status=1)
    assert metrics(user, run)[0] == [{"x": 1}]
    user("resume", run, "--set", "params.mode=b", "--follow")
    found, said = metrics(user, run)
    assert found == [{}] and "before a resume changed the job" in said


@slow
def test_a_shared_file_is_shown_with_the_step_that_wrote_it(user):
    train = """echo '{"x": 1}' >best.json; ln -s best.json metrics.json; sleep 2"""
    run = user.wait(user.submit(steps={"train": {"command": train}, "send": {"needs": ["train"], "command": "true"}}))
    assert metrics(user, run["id"]) == ([{"x": 1}, {}], "")


@slow
def test_a_file_that_may_have_been_shipped_is_doubted_after_a_purge(user):
    user.write("metrics.json", '{"x": 999}')
    run = user.wait(user.submit("true"))
    assert metrics(user, run["id"])[0] == [{}]
    Path(run["dir"], "code.listing").unlink()
    for flags in ([], ["--read", "*.json"]):
        assert "may be from a shipped file" in metrics(user, run["id"], *flags)[1]


@slow
def test_arguments_and_code_tell_runs_apart(user):
    job = user.job("""echo '{"x": 1}' >metrics.json; : "$@" """)
    for name, lr in (("a", 1), ("b", 2)):
        user.write("version", name)
        user("submit", job, "--name", name, "-f", "--", "--lr", lr, "seed=0")
    assert user("results", "a", "b").stdout.split("\n")[0].split() == ["RUN", "NAME", "STATE", "lr", "x", "CODE"]
    assert "over: lr, run, code" in user("results", "a", "b", "--group-by", "seed").stderr


def test_a_plot_without_its_extra_says_how_to_get_that(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert cli.main(["results", "--plot", "p.png"]) == 1
    assert "[plot]" in capsys.readouterr().err


@given(
    st.lists(st.dictionaries(st.sampled_from("abc"), st.none() | st.integers())), st.sampled_from([b"\n", b"\r\n\n"])
)
def test_json_lines_give_each_names_last_value(lines, end):
    text = b"\xef\xbb\xbf" * bool(lines) + b"".join(json.dumps(line).encode() + end for line in lines) + b'{"a": 1'
    expected = {name: value for line in lines for name, value in line.items() if value is not None}
    assert parsing.of_json_lines(io.BytesIO(text), "m.jsonl", is_growing=True) == expected


def test_a_line_that_is_no_object_is_named(capsys):
    assert parsing.of_json_lines(io.BytesIO(b'{"a": 1}\n[1]\n\xff\n{"a"'), "m.jsonl", is_growing=False) == {"a": 1}
    assert "m.jsonl: line 2 is no JSON object, and is left out, as are 2 more" in capsys.readouterr().err


@slow
def test_another_input_is_named_and_outdates_metrics(user):
    user.write("../a", ""), user.write("../b", "")
    command = """[ "$HPCKIT_ATTEMPT" = 2 ] || { echo '{"x": 1}' >metrics.json; exit 1; }"""
    first, second = (user.wait(user.submit(command, inputs={"d": "../a"}))["id"] for _ in range(2))
    assert "also differ" not in user("results", first, second).stderr
    user("resume", second, "--set", "inputs.d=../b", "--follow")
    assert "also differ in inputs.d" in user("results", first, second).stderr
    assert metrics(user, second)[0] == [{}]


def test_arguments_are_read_as_programs_do():
    words = ["big.cfg", "--layers", "64", "32", "-b", "8", "--shift", "-1", "--amp", "+lr=1", "x", "--n=2"]
    assert job_params.of_arguments(words) == {
        "layers": "[64,32]",
        "b": "8",
        "shift": "-1",
        "amp": "true",
        "lr": "1",
        "n": "2",
    }
