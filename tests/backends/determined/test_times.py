from datetime import datetime, timezone

import pytest

from hpckit.backends.determined.api import parse_time


@pytest.mark.parametrize(
    ("text", "microsecond"),
    [
        ("2025-03-20T15:09:13Z", 0),
        ("2025-03-20T15:09:13.123456789Z", 123456),
        ("2025-03-20 15:09:13 +0000 UTC", 0),
        ("2025-03-20 15:09:13.12345 +0000 UTC", 123450),
        ("2025-03-20 20:39:13.5 +0530 IST", 500000),
        ("2025-03-20 08:09:13.5 -0700 PDT m=+12.5", 500000),
    ],
)
def test_the_masters_times_come_in_two_forms(text, microsecond):
    assert str(parse_time(text)) == str(datetime(2025, 3, 20, 15, 9, 13, microsecond, timezone.utc))
