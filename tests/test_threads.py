import subprocess
import sys
import threading
from contextvars import ContextVar

import pytest

from hpckit import threads


def test_all_calls_run_at_once_in_the_callers_context_and_answer_in_order() -> None:
    factor, together = ContextVar[int]("factor"), threading.Barrier(5, timeout=60)
    factor.set(10)

    def scale(number: int) -> int:
        together.wait()
        return number * factor.get()

    assert threads.fan_out(scale, range(5)) == [0, 10, 20, 30, 40]
    assert threads.fan_out(scale, []) == []


def test_a_limit_caps_the_threads() -> None:
    together = threading.Barrier(3, timeout=60)

    def name_thread(_: int) -> int:
        together.wait()
        return threading.get_ident()

    assert len(set(threads.fan_out(name_thread, range(30), limit=3))) == 3


@pytest.mark.parametrize(("limit", "expected"), [(None, [0, 1, 2, 3]), (1, [0, 1])])
def test_the_earliest_error_is_raised_and_only_a_limit_skips_the_rest(limit: int | None, expected: list[int]) -> None:
    called = []

    def fail(number: int) -> None:
        called.append(number)
        if number:
            raise KeyError(number)

    with pytest.raises(KeyError, match="1"):
        threads.fan_out(fail, range(4), limit=limit)
    assert sorted(called) == expected


def test_ctrl_c_does_not_wait_for_a_call_that_hangs() -> None:
    program = """
import threading
from hpckit import threads
together = threading.Barrier(2)
def call(_):
    together.wait()
    if threading.current_thread() is threading.main_thread():
        raise KeyboardInterrupt
    threading.Event().wait()
threads.fan_out(call, range(2))
"""
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=60, check=False)
    assert b"KeyboardInterrupt" in ended.stderr
