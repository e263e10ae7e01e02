"""A login gives a script its environment, and changes nothing else about it."""

import pytest

from hpckit.transports import connect

SHOW = 'cd /tmp; echo "$-" "$IFS" /[t]mp; shopt -p; set +o; trap; alias; compgen -A function | grep -x "cd\\|cat"'
LOGINS = {
    "functions": """for f in cd cat echo printf read eval exec rm set trap unset declare shopt; do
        builtin eval "$f() { builtin echo 7; }"; builtin export -f $f; done""",
    "aliases": "shopt -s expand_aliases; alias cd='echo 7' printf=: read=: eval=: cat=: for=: set=:",
    "options": "set -aeufC -o pipefail -o posix; shopt -s nullglob nocasematch xpg_echo; export SHELLOPTS BASHOPTS",
    "tracing": "set -xv",
    "traps": "set -ET; trap 'echo 7; echo 7 >&2' DEBUG ERR RETURN EXIT; trap '' HUP INT TERM",
    "variables": "IFS=x; export CDPATH=/ GLOBIGNORE='/tmp' POSIXLY_CORRECT=1; readonly TMOUT=900 run=1; export TMOUT",
    "folder": "cd /usr",
}


@pytest.fixture
def login(tmp_path, monkeypatch):
    """This machine, with a start-up file. bash reads BASH_ENV as a login reads its profile."""

    def login(text):
        (tmp_path / "profile").write_text(text + "\n")
        monkeypatch.setenv("BASH_ENV", str(tmp_path / "profile"))
        return connect(None)

    return login


@pytest.mark.parametrize("name", LOGINS)
def test_a_script_runs_as_after_an_empty_login(login, name):
    script = f'pwd; run=2; echo "$run ${{TMOUT-}}"; {SHOW}; cat; echo own >&2; exit 3'
    plain = login("").run(script, b"input")
    assert (plain.status, plain.stdout[-5:], plain.stderr) == (3, b"input", "own\n")
    assert login(LOGINS[name]).run(script, b"input") == plain


@pytest.mark.parametrize("name", LOGINS)
def test_so_does_one_on_a_terminal(login, capfd, name):
    assert login(LOGINS[name]).terminal('cd /tmp; echo "<$PWD>"; exit 3') == 3
    assert "</tmp>" in capfd.readouterr().out


def test_variables_count_whether_or_not_they_are_exported(login):
    transport = login("export A='a b'; B=$'it\\'s\\n$x'")
    assert transport.run('echo "$A|$B"; printenv A B').stdout == b"a b|it's\n$x\na b\n"


def test_exported_functions_reach_the_programs_that_a_script_starts(login):
    transport = login("unset BASH_ENV; cat() { echo mine; }; export -f cat")
    assert transport.run("cat; bash -c cat", b"real\n").stdout == b"real\nmine\n"


@pytest.mark.parametrize("wrapper", ['wrapped() { helper "${FLAGS[@]}" "$@"; }', "alias wrapped='helper -A lab'"])
def test_a_wrapper_has_all_that_the_login_defined(login, wrapper):
    helper = 'helper() { case $1 in +(-A)) printf "<%s>" "$@" ;; esac; }'
    transport = login(f"shopt -s extglob expand_aliases\nFLAGS=(-A lab)\n{helper}\n{wrapper}")
    assert transport.run("as_login wrapped 'a $b'; type helper 2>&-") == (1, b"<-A><lab><a $b>", "")


def test_module_changes_the_scripts_variables_and_leaves_no_function_behind(login):
    transport = login('cd() { echo 7; }; own() { :; }; _raw() { export LOADED=$2; }; module() { _raw "$@"; false; }')
    script = 'own() { echo own; }; module load a; module load b; echo $? "$LOADED"; cd /; own'
    assert transport.run(script) == (0, b"1 b\nown\n", "")


@pytest.mark.cluster
def test_over_ssh_one_login_may_do_all_of_that(dial, host):
    machine = host(own_home=True, max_sessions=9)
    profile = machine.home / ".bash_profile"
    profile.write_text("")
    transport = dial(machine)
    plain = transport.run(f"pwd; {SHOW}; cat", b"input")
    order = ("folder", "tracing", "traps", "functions")
    profile.write_text("".join(f"{LOGINS[name]}\n" for name in order) + "builtin set -aeuC\n")
    assert transport.run(f"pwd; {SHOW}; cat", b"input") == plain
