"""Tables on a terminal."""

import re

import pexpect
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len
from rich.console import Console

from hpckit.cli import tables
from tests.user import COMMAND

headers = st.lists(st.text("ab._", min_size=1, max_size=28), min_size=1, max_size=14, unique=True)
cells = st.lists(st.text("xy\u5b57", min_size=1, max_size=40), max_size=5).map(" ".join)


@given(headers, st.data(), st.sampled_from([80, 120]))
def test_a_table_fits_and_keeps_each_header_whole_and_each_letter(names, data, width):
    columns = [[name, *data.draw(st.lists(cells, min_size=2, max_size=2))] for name in names]
    columns.insert(0, ["ID", "1", "2"])
    lines = [line.plain for line in tables.layout(columns, {names[0]: ""}, 1, Console(width=width))]
    assert max(map(cell_len, lines)) <= width
    assert set(names[1:]) <= {word for line in lines for word in line.split()}
    for letter in "xy\u5b57":
        assert "".join(lines).count(letter) == sum(cell.count(letter) for column in columns for cell in column)


@pytest.mark.slow
def test_a_sweeps_tables_fit_80_columns_and_say_its_fixed_params_once(user):
    names = [f"validation_metric_{n}" for n in range(6)]
    command = f"""echo '{{{", ".join(f'"{name}": 0.123456' for name in names)}}}' >metrics.json; exit 1"""
    sweep = {"learning_rate": [1, 2], "weight_decay": [3], "a_rather_long_name": ["x" * 30, "y"]}
    run = user.wait(user.submit(command, "--note", "long " * 30, name="n" * 40, params={"epochs": 7}, sweep=sweep))[
        "id"
    ]
    for words in (["status"], ["status", run], ["results", run], ["clusters", "list"]):
        child = pexpect.spawn(COMMAND[0], [*COMMAND[1:], *words], dimensions=(50, 80), encoding="utf-8", timeout=120)
        text = re.sub(r"\x1b\[[0-9;]*m|\r", "", child.read())
        assert max(len(line) for line in text.splitlines() if not line.startswith(("Folder", "warning"))) <= 80
        if run in words:
            assert (text.count("weight_decay"), text.count("epochs=7"), text.count("learning_rate")) == (1, 1, 1)
        assert words[0] != "results" or set(names) <= set(text.split())
