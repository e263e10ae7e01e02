"""The request loop that questions and transfers share."""

from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hpckit import shell
from hpckit.transports import connect
from hpckit.transports.shell_session import ShellSession


@pytest.fixture(scope="module")
def session():
    with closing(ShellSession(connect(None), "export LC_ALL=C.UTF-8")) as session:
        yield session


@settings(max_examples=40)
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0")), st.integers(0, 255))
def test_any_request_arrives_whole_and_its_failure_spoils_no_other(session, text, status):
    reply = session.ask_once(f"printf %s {shell.quote(text)}; cat; printf why >&2; exit {status}")
    assert reply == (status, text.encode(), "why")


def test_requests_share_one_shell_and_keep_its_locale(session):
    first, second = (session.ask("text=äö; echo $$ ${#text}").stdout for _ in range(2))
    assert first == second
    assert first.endswith(b" 2\n")


def test_a_stream_gets_the_input_and_a_later_request_a_new_shell(session):
    before = session.ask("echo $$").stdout
    with session.stream("echo $$; cat; (exit 3)") as process:
        process.stdin.write(b"1\n\0data")
        process.stdin.close()
        assert (process.stdout.read(), process.wait()) == (before + b"1\n\0data", (3, ""))
    assert session.ask("echo $$").stdout != before
