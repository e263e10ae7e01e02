"""Hypothesis strategies for what a scheduler answers."""

from hypothesis import strategies as st


@st.composite
def garbled(draw, reply):
    """The reply with a few characters lost, added or both."""
    start = draw(st.integers(0, len(reply)))
    return reply[:start] + draw(st.text("0|:=. \nG@", max_size=4)) + reply[start + draw(st.integers(0, 9)) :]
