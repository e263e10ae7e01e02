"""Whatever a job or a cluster says stays text."""

import csv
import io
import json
import re
from contextlib import redirect_stdout

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpckit import feedback
from hpckit.cli import log_view, terminal

HALVES = ["\ud800", "\udc80"]
TRICKY = [*"=+-@\t\r\n \"',;1e.a\\\0\a\x1b\x9b\u202e", "\x1b[31m", "\x1b]52;c;eA==\a", "\x1b[6n", "\x1b[A", "é"]
texts = st.lists(st.sampled_from(TRICKY + HALVES) | st.characters(), max_size=8).map("".join)
CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")


def printed(function, *arguments):
    stream = io.TextIOWrapper(io.BytesIO(), encoding="utf-8", newline="", write_through=True)
    with redirect_stdout(stream):
        function(*arguments)
    return stream.buffer.getvalue().decode()


def read_csv(text):
    return list(csv.reader(io.StringIO(text, newline="")))


@given(st.lists(st.tuples(texts, texts), min_size=1, max_size=3))
def test_csv_keeps_its_shape_and_holds_no_formula(rows):
    found = read_csv(printed(terminal.print_csv, rows))
    assert [len(row) for row in found] == [2] * len(rows)
    for cell in (cell for row in found for cell in row):
        assert not CONTROL.search(cell)
        assert not cell.lstrip().startswith(tuple("=+-@")) or cell.startswith("'") or isinstance(float(cell), float)


@given(st.text("ab,\"'\r\n\té =", max_size=8), st.integers() | st.floats(allow_nan=False, allow_infinity=False))
def test_csv_leaves_other_text_and_all_numbers_as_they_are(text, number):
    assert read_csv(printed(terminal.print_csv, [[f"a{text}", number, str(number)]])) == [
        [f"a{text}", str(number), str(number)]
    ]


@given(texts, texts)
def test_a_table_has_a_line_for_each_row_and_no_control_character(header, cell):
    lines = printed(terminal.print_table, ["A", header], [["a", f"x{cell}"]]).splitlines()
    assert len(lines) == 2
    assert not CONTROL.search("".join(lines))


@given(texts)
def test_json_holds_whole_characters_and_changes_no_others(text):
    ((name, value),) = json.loads(printed(terminal.print_json, {text: text})).items()
    assert name == value == text.encode(errors="backslashreplace").decode()


def test_a_scripts_warnings_cannot_drive_the_terminal(capsys):
    feedback.warn("\x1b[31mred\x1b[0m\r\n\x1b]0;title\a")
    assert capsys.readouterr().err == "hpckit: warning: red\n?]0;title?\n"


@given(st.lists(st.sampled_from(TRICKY), max_size=10).map("".join), st.integers(0, 30), st.booleans())
def test_a_terminal_gets_only_drawing_escapes_wherever_a_piece_ends(text, cut, labelled):
    shown = "".join(log_view.for_terminal([text[:cut], text[cut:]], labelled=labelled))
    assert shown.count("\x1b[31m") == text.count("\x1b[31m")
    assert shown.count("\x1b[A") == (0 if labelled else text.count("\x1b[A"))
    assert not CONTROL.search(shown.replace("\x1b[31m", "").replace("\x1b[A", ""))


@pytest.mark.slow
def test_results_of_a_job_with_odd_metrics(user):
    metrics = {"=HYPERLINK(1)": "=1+1", "angle": -45, "bar": "a\rb", "\x1b]0;x\a": "\ud800", "losses": [float("nan")]}
    user.write("metrics.txt", json.dumps(metrics))
    user.wait(user.submit("cp metrics.txt metrics.json", sweep={"shift": ["-45"]}))
    child = user.start("results", "--csv")
    assert read_csv(child.stdout.buffer.read().decode()) == [
        ["point", "state", "shift", "'=HYPERLINK(1)", "angle", "bar", "?]0;x?", "losses"],
        ["0", "completed", "-45", "'=1+1", "-45", "a\rb", "?", "[null]"],
    ]
    assert "?]0;x?" in user("results").stdout
    (row,) = json.loads(user("results", "--json").stdout)
    assert row["metrics"] == metrics | {"\x1b]0;x\a": "\\ud800", "losses": [None]}


@pytest.mark.slow
def test_results_says_what_is_wrong_with_each_metrics_file(user):
    for number, text in enumerate(['{"a": 1}\n{"a": 2}\n', "", "[1]", f'{{"a": "{"x" * 2**20}"}}', '{"a": 1}']):
        user.write(f"{number}.txt", text)
    user.wait(user.submit("cp $n.txt metrics.json", sweep={"n": "0..4"}))
    shown = user("results", "--json")
    assert [row["metrics"] for row in json.loads(shown.stdout)] == [{}, {}, {}, {}, {"a": 1}]
    assert re.findall(r"/(\d)/metrics.json is left out: (.*)", shown.stderr) == [
        ("0", "line 2 is not valid JSON (Extra data)"),
        ("1", "it is empty"),
        ("2", "it is not an object of names and values"),
        ("3", "it is larger than 1 MiB"),
    ]


def test_results_blames_a_cut_file_on_its_last_line_and_names_metrics_that_collide(user):
    for number, text in enumerate(['{"a": 1,\n', '{"n": {"a": 1, "b": 2}, "n.a": 3}']):
        user.write(f"{number}.txt", text)
    user.wait(user.submit("cp $n.txt metrics.json", sweep={"n": "0..1"}))
    shown = user("results", "--json")
    assert [row["metrics"] for row in json.loads(shown.stdout)] == [{}, {"n.a": 3, "n.b": 2}]
    assert "/0/metrics.json is left out: line 1 is not valid JSON" in shown.stderr
    assert re.search(r"/1/metrics.json has these both nested and with a dot.*:\s+n\.a\n", shown.stderr)


@given(st.integers(0, 80))
def test_links_titles_and_character_sets_leave_nothing_behind_on_a_terminal(cut):
    text = "see \x1b]8;;file:///x/a.py\x1b\\a.py\x1b]8;;\x1b\\\x1b]0;title\x07 \x1b(Bdone\n"
    assert "".join(log_view.for_terminal([text[:cut], text[cut:]], labelled=False)) == "see a.py done\n"
