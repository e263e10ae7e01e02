from hpckit.formatting import roughly


def test_a_rough_time_has_two_units():
    assert [roughly(seconds) for seconds in (-3, 59.6, 3725, 200000)] == ["0s", "1m", "1h2m", "2d7h"]
