"""The branches for a Windows laptop, forced on this machine."""

import ntpath
import re
from pathlib import PureWindowsPath

import pytest
from hypothesis import given
from hypothesis import strategies as st

import hpckit
from hpckit import feedback
from hpckit.transfer import listing, windows

ODD = ["run_2026-12-25T10:00:00.log", "a:b/what?.txt", "..\\up", "nul.txt", "ends. "]
steps = st.lists(st.sampled_from([*'a.: \\?*"<|\né', "con", "COM1"]), min_size=1).map("".join)


@given(steps.filter(lambda step: step not in (".", "..")))
def test_any_name_becomes_one_plain_windows_name_and_can_be_restored(name):
    stored = windows.storable(name)
    assert PureWindowsPath(stored).parts == (stored,) and not ntpath.splitdrive(stored)[0]
    assert not re.search(r'(?i)[?*"<>|:\n]|[. ]\Z|^(con|com1) *(\.|\Z)', stored)
    assert windows.original(stored) == name


def test_fetch_brings_files_whose_names_windows_forbids_and_knows_them_again(tmp_path, monkeypatch):
    command = ["bash", "-c", 'mkdir a:b; for name; do echo made >"$name"; done', "-", "plain", *ODD]
    run = hpckit.submit({"command": command, "code": False}, cluster="local")
    run.wait()
    warnings = []
    monkeypatch.setattr("hpckit.transfer.destination.WINDOWS", True)
    monkeypatch.setattr(feedback, "warn", warnings.append)

    out = run.fetch(to=tmp_path / "out")

    landed = {str(path.relative_to(out)) for path in out.rglob("*") if path.is_file()}
    assert landed == {"plain", *map(windows.storable, ODD)} and landed.isdisjoint(ODD)
    assert len(warnings) == 1 and ODD[1] in warnings[0]

    mine = out / windows.storable(ODD[0])
    mine.write_text("my notes")
    run.fetch(to=out)
    assert mine.read_text() == "my notes" and "were kept" in warnings[-1]


@pytest.mark.parametrize(
    ("name", "text", "mode"),
    [
        ("go.sh", "", 0o755),
        ("go", "#!/bin/sh", 0o755),
        ("go.py", "#!/usr/bin/env python", 0o755),
        ("lib.py", "# a", 0o644),
    ],
)
def test_a_script_from_windows_is_executable(tmp_path, monkeypatch, name, text, mode):
    monkeypatch.setattr(listing, "WINDOWS", True)
    (tmp_path / name).write_text(text)
    assert listing.entry(str(tmp_path / name), (tmp_path / name).stat()).mode == mode
