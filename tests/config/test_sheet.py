import csv
import io
import json
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hpckit.config import schema
from hpckit.config.job import OVERRIDES
from hpckit.config.schema.yaml_reader import Where
from hpckit.runs import planning
from tests import plans

POINTS = ({"sample": "Zoë", "lr": "0.1"}, {"sample": "b c", "lr": "2"})


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def job(content, name="s.csv", more=""):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return f"command: x\nsweep_file: {name}\n{more}"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("s.csv", "sample,lr\nZoë,0.1\nb c,2"),
        ("s.csv", '\ufeff"sample","lr",,\r\n,,,\r\nZoë, 0.1 ,,\r\n\r\n"b c",2,,\r\n,,,\r\n'),
        ("s.csv", "sample;lr\rZoë;0,1\rb c;2\r"),
        ("s.csv", "sep=;\n;\n# Made by hand, today\n;sample;lr\n;Zoë;0.1\n;b c;2\n"),
        ("s.tsv", "sample\tlr\nZoë\t0.1\nb c\t2\n"),
        ("s.txt", "sample\tlr\r\nZoë\t0.1\r\nb c\t2\r\n".encode("utf-16")),
    ],
)
def test_a_sheet_gives_the_same_points_however_it_was_saved(name, content):
    assert plans.step(job(content, name)).sweep.chosen == POINTS


@settings(max_examples=40)
@given(st.lists(st.text(' a"\n,;\t|', min_size=1).map(lambda text: f"<{text}>"), min_size=1), st.sampled_from(",;\t"))
def test_any_cell_arrives_as_the_csv_module_wrote_it(cells, delimiter):
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows([["a", "b"], *([cell, cell] for cell in cells)])
    assert plans.step(job(text.getvalue())).sweep.chosen == tuple({"a": cell, "b": cell} for cell in cells)


@pytest.mark.parametrize(
    ("name", "content", "fragment"),
    [
        ("s.csv", "sample\nZoë\n".encode("cp1252"), "s.csv:2: this is not UTF-8"),
        ("s.csv", "a,b\n1,2\n".encode("utf-16-le"), "U+0000"),
        ("s.xlsx", b"PK", "is a workbook"),
        ("s.csv", "", "has no rows"),
        ("s.csv", "a,b\n", "has no rows"),
        ("s.csv", "Samples\na,b\n1,2\n", "s.csv:2: 'b' stands in a column that has no name"),
        ("s.csv", "Sample ID,b\n1,2\n", "call it Sample_ID"),
        ("s.csv", "S1\nS2\n", "looks like a value"),
        ("s.csv", "a,a\n1,2\n", "two columns"),
        ("s.csv", "a,b\n1,2\na,b\n", "s.csv:3: the header comes again"),
        ("s.csv", 'a,b\n1,"2\n3,4\n', "s.csv:2: this row can't be read"),
        ("s.csv", "a,b\n1,2\n\n3,\n", "s.csv:4 has no b"),
        ("s.csv", "path\n/x\n", "the shell's own"),
        ("s.txt", "a,b\n1,2\n", "a table or a plain list"),
    ],
)
def test_a_sheet_that_cannot_be_read_is_refused_with_the_cause(name, content, fragment):
    message = plans.refusal(job(content, name))
    assert message.startswith("job.yaml:2: sweep_file: ")
    assert fragment in message


@pytest.mark.parametrize(("content", "cell"), [('a,b\n"0,1",x\n', "0,1"), ("a;b\n1,000;x\n", "1,000")])
def test_a_comma_that_may_be_no_decimal_mark_stays_with_a_warning(content, cell):
    plan = plans.plan(job(content))
    assert plan.steps[0].sweep.values(0)["a"] == cell
    assert f"s.csv:2: {cell} reaches the job as it is written" in plan.warnings[0]


def test_a_plain_list_has_a_point_for_each_line():
    assert plans.step(job("a b\n\n# c\nd\n", "s.txt")).sweep.chosen == ({"item": "a b"}, {"item": "d"})
    both = plans.step("command: x\nsweep_file: {s: s.txt}\nsweep: {seed: 0..1}").sweep
    assert [" ".join(point.values()) for point in both.chosen] == ["a b 0", "a b 1", "d 0", "d 1"]


def test_a_run_keeps_the_rows():
    plan = plans.plan(job("a,b\n1,\n", more="params: {b: x}\nclusters: {other: {sweep_file: gone.csv}}"))
    Path("s.csv").unlink()
    stored = json.loads(json.dumps(list(map(schema.dump, plan.request.layers))))
    again = replace(plan.request, layers=tuple(schema.load(OVERRIDES, layer, Where("run")) for layer in stored))
    assert planning.checked(again).steps[0].sweep == plan.steps[0].sweep


def test_a_files_name_as_an_axis_draws_a_warning():
    Path("s.txt").touch()
    assert "sweep_file: {s: s.txt}" in plans.plan("command: x\nsweep: {s: s.txt}").warnings[0]
    assert plans.plan("command: x\nsweep: {s: [s.txt], t: other.txt}").warnings == ()
