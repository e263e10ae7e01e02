import contextvars
import threading

from hpckit import backends, feedback, threads
from hpckit.config import clusters


class Collector(feedback.Listener):
    def __init__(self):
        self.warnings = []

    def warn(self, text):
        self.warnings.append(text)


def test_two_contexts_side_by_side_keep_their_own_listeners_and_backends(monkeypatch):
    profile, both_are_open, closed = clusters.load("local"), threading.Barrier(2), []
    outer = backends.connect(profile)
    monkeypatch.setattr(type(outer), "close", lambda backend: closed.append(backend))

    def work(name):
        with feedback.Context(Collector()) as context:
            backend = backends.connect(profile)
            both_are_open.wait(60)
            threads.fan_out(feedback.warn, [name] * 3)
            assert threads.fan_out(backends.connect, [profile] * 2) == [backend] * 2
            assert backend not in closed
            both_are_open.wait(60)
        return context.listener.warnings, backend

    (first_heard, first), (second_heard, second) = threads.fan_out(work, ["first", "second"])
    assert (first_heard, second_heard) == (["first"] * 3, ["second"] * 3)
    assert len({first, second, outer}) == 3
    assert set(closed) == {first, second}
    assert backends.connect(profile) is outer


def test_a_script_that_makes_no_context_is_warned_on_stderr(capsys):
    with feedback.Context(Collector()):
        contextvars.Context().run(feedback.warn, "late")
    assert capsys.readouterr().err == "hpckit: warning: late\n"
