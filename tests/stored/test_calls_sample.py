"""calls-1.tar.gz is a home folder without its project. Its run is a map of three calls, of which one raised."""

import json

import pytest

import hpckit

pytestmark = pytest.mark.slow


def test_a_map_gives_its_results_and_its_calls_can_be_made_again(user, unpack_home):
    unpack_home("calls-1.tar.gz")
    user("status", "--cluster", "desk")
    rows = json.loads(user("results", "square", "--json").stdout)
    assert [row["metrics"] for row in rows] == [{"square": 1}, {}, {"square": 9}]
    with pytest.raises(ValueError, match="not yet"):
        hpckit.get("square").result()
    assert hpckit.get("square").resume().result() == [{"square": 1}, {"square": 4}, {"square": 9}]
    assert hpckit.get("square/2").rerun().result() == {"square": 9}
