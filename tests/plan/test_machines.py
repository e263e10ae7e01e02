from hypothesis import given
from hypothesis import strategies as st

from hpckit.plan import machines


def test_a_nodelist_takes_short_names_and_ranges():
    assert machines.is_listed("me@gpu07.example.edu:22", "big,gpu[01-03,07]")
    assert not machines.is_listed("gpu7.example.edu", "gpu[01-03,07]")
    assert not machines.is_listed("10.0.0.1", "10")


@given(st.text(" \n|():,~[]-07²a", max_size=12))
def test_any_nodelist_can_be_read(nodelist):
    assert machines.is_listed("big", f"big,{nodelist}")
