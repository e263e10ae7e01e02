"""What HPCKIT_DEBUG prints."""

import re

import pytest

from hpckit import shell
from hpckit.transports import connect
from hpckit.transports.shell_session import ShellSession


@pytest.fixture
def logged(monkeypatch, caplog):
    monkeypatch.setenv("HPCKIT_DEBUG", "1")
    return lambda: "\n".join(record.getMessage() for record in caplog.records if record.name == "hpckit")


@pytest.mark.parametrize("value", ["", "0"])
def test_it_loads_and_prints_nothing_when_it_is_off(program, monkeypatch, value):
    monkeypatch.setenv("HPCKIT_DEBUG", value)
    done = program.run(None, "transport.run(':'); print({'logging', 'hpckit.transports.debug'} & {*sys.modules})")
    assert (done.stdout, done.stderr) == (b"set()\n", b"")


def test_a_request_and_its_reply_come_on_stderr_with_their_times(program, monkeypatch):
    monkeypatch.setenv("HPCKIT_DEBUG", "1")
    done = program.run(None, "transport.run('sleep 0.2; cat; echo oh >&2; exit 3', b'hidden')")
    clock = r"\d\d:\d\d:\d\d\.\d{3} hpckit #1 local"
    pattern = rf"{clock} > sleep 0.2; .*\n{clock} < ([\d.]+) s, status 3, 6 bytes sent, 6 received\n    oh\n"
    assert float(re.fullmatch(pattern, done.stderr.decode())[1]) >= 0.2


def test_output_is_shown_only_as_far_as_the_caller_vouches_for_it(logged):
    session = ShellSession(connect(None), "say() { printf '%s\\n' open -- hidden; echo hidden >&2; }")
    assert session.ask("say").stdout == session.ask("say", public_until=b"--").stdout
    session.close()
    replies = re.findall(r"\.\d local < .* s, (.*(?:\n    .*)*)", logged())
    assert replies == ["status 0, 15 bytes received", "status 0, 15 bytes received\n    open"]


def test_libraries_are_named_and_the_rest_is_short_and_harmless(logged):
    library = shell.source("transfer/listing.sh")
    lines = [library + f": {shell.quote(library)}", *[": line"] * 500, ": " + "x" * 9999, ": '\x1b]0;title\x07'"]
    connect(None).run("\n".join(lines))
    assert logged().count("[transfer/listing.sh]") == 2
    assert len(logged()) < 1200
    assert "?]0;title?" in logged()


@pytest.mark.parametrize(
    "setting",
    [
        "https_proxy=http://me:hunter2@proxy:3128",
        "HTTP_PROXY='me:a@b/hunter2@proxy'",
        "INDEX=https://hunter2@example.invalid/simple",
        "HF_TOKEN=hunter2",
        "HF_TOKEN='one hunter2'",
    ],
)
def test_credentials_that_were_written_in_the_clear_are_masked(logged, setting):
    connect(None).run(f"export {setting}")
    assert f"export {setting.partition('=')[0]}=" in logged()
    assert "hunter2" not in logged()


@pytest.mark.cluster
@pytest.mark.parametrize("auth", ["password", "totp"])
def test_a_login_leaves_no_password_code_or_key(settings, kind, site, host, typist, program, monkeypatch, auth):
    monkeypatch.setenv("HPCKIT_DEBUG", "1")
    machine = host(auth=auth)
    answer = machine.password if auth == "password" else machine.code()
    typist.will_answer(password=[answer], code=[answer])
    code = "transport.run('cat', b'bundle'); transport.terminal('cat'); transport.close()"
    done = program.run(settings(machine, transport=kind), code, b"typed")
    assert (done.stdout, len(typist.asked)) == (b"typed", 1)
    entries = [line.split(" ", 2)[2] for line in done.stderr.decode().splitlines()]
    assert [re.sub(r"[\d.]+ s, ", "", entry) for entry in entries] == [
        f"#1 {machine.alias} > cat",
        f"#1 {machine.alias} < status 0, 6 bytes sent, 6 received",
        f"#2 {machine.alias} > cat",
        f"#2 {machine.alias} < status 0, 5 bytes sent, 5 received",
    ]
