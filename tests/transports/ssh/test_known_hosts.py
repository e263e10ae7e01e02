import subprocess

import pytest

from hpckit.errors import NoConnectionError
from hpckit.transports import connect

pytestmark = pytest.mark.cluster


@pytest.fixture
def known(tmp_path):
    (tmp_path / "my home").mkdir()
    return tmp_path / "my home" / "known_hosts"


@pytest.fixture
def reach(dial, known):
    def reach(alias="jump", *lines):
        config = "\n".join([*lines, f'UserKnownHostsFile "{known}"', "StrictHostKeyChecking ask"])
        with dial(alias, config=config) as transport:
            return transport.run("true").status == 0

    return reach


def entry(host, key=None):
    return f"[127.0.0.1]:{host.port} {key or host.public_key}\n"


def test_a_new_host_is_shown_with_its_fingerprint_and_remembered_for_ssh_too(reach, known, site, typist, kind):
    jump = site.hosts["jump"]
    known.write_text("# a last line without its end" if kind == "fabric" else "")
    typist.will_answer(fingerprint=["yes"])
    assert reach("jump", "HashKnownHosts yes")
    assert reach()
    listing = subprocess.check_output(["ssh-keygen", "-lf", jump.folder / "host_key.pub"], text=True)
    assert [listing.split()[1] in question for question in typist.asked] == [True]
    assert "127.0.0.1" not in known.read_text()
    assert subprocess.run(["ssh-keygen", "-F", entry(jump).split()[0], "-f", known]).returncode == 0


@pytest.mark.parametrize(("answers", "strictness"), [(["no"], "ask"), ([], "ask"), (["yes"], "yes")])
def test_a_new_host_is_refused_unless_the_user_may_and_does_agree(reach, known, typist, answers, strictness):
    typist.will_answer(fingerprint=answers)
    with pytest.raises(NoConnectionError, match="host key"):
        reach("jump", f"StrictHostKeyChecking {strictness}")
    assert not known.exists()


def test_accept_new_accepts_aloud(reach, known, site, typist, capsys):
    assert reach("jump", "StrictHostKeyChecking accept-new")
    assert known.read_text() == entry(site.hosts["jump"])
    assert "127.0.0.1" in capsys.readouterr().err
    assert not typist.asked


@pytest.mark.parametrize(("changed", "sound"), [("jump", "login"), ("login", "jump")])
def test_a_changed_key_stops_the_login_at_any_hop(reach, known, site, changed, sound):
    changed, sound = site.hosts[changed], site.hosts[sound]
    known.write_text(entry(sound) + entry(changed, sound.public_key))
    before = changed.logins()
    with pytest.raises(NoConnectionError, match=r"(?s)known_hosts:2.*intercepting"):
        reach("login", "StrictHostKeyChecking accept-new")
    assert changed.logins() == before


def test_a_known_host_that_shows_another_kind_of_key_is_not_taken_for_a_new_one(reach, known, site, tmp_path):
    subprocess.run(["ssh-keygen", "-q", "-t", "ecdsa", "-N", "", "-f", tmp_path / "real"], check=True)
    known.write_text(entry(site.hosts["jump"], (tmp_path / "real.pub").read_text().strip()))
    with pytest.raises(NoConnectionError, match=r"(?s)known_hosts:1.*intercepting"):
        reach("jump", "StrictHostKeyChecking accept-new")
    assert len(known.read_text().splitlines()) == 1


def test_a_list_of_revoked_keys_counts(settings, site, tmp_path):
    (tmp_path / "revoked").write_text(f"{site.hosts['jump'].public_key}\n")
    transport = connect(settings("jump", config=f"RevokedHostKeys {tmp_path}/revoked"))
    with transport, pytest.raises(NoConnectionError, match="revoked"):
        transport.run("true")


def test_a_host_with_a_changed_key_gets_no_password_even_unchecked(reach, known, site, host, typist):
    machine = host(auth="password", jump=None)
    known.write_text(entry(machine, site.hosts["jump"].public_key))
    with pytest.raises(NoConnectionError):
        reach(machine.alias, "StrictHostKeyChecking no")
    assert not typist.asked


def test_wildcards_negations_aliases_and_revocations_count(reach, known, site):
    jump = site.hosts["jump"]
    known.write_text(f"not a line\n*.site,!old.site {jump.public_key}\n")
    assert reach("jump", "HostKeyAlias login7.site")
    with pytest.raises(NoConnectionError, match="not known"):
        reach("jump", "HostKeyAlias old.site")
    known.write_text(entry(jump) + f"@revoked * {jump.public_key}\n")
    with pytest.raises(NoConnectionError, match="revoked"):
        reach()


def test_a_host_known_by_an_older_kind_of_key_is_asked_for_that_one(reach, known, site, kind):
    key = site.dir / f"rsa-{kind}"
    subprocess.run(["ssh-keygen", "-q", "-t", "rsa", "-b", "2048", "-N", "", "-f", key], check=True)
    machine = site.add_host(jump=None, sshd_config=[f"HostKey {key}"])
    known.write_text(entry(machine, key.with_suffix(".pub").read_text()))
    assert reach(machine.alias)


@pytest.mark.parametrize(
    ("terms", "trusted"),
    [
        (["-n", "127.0.0.1"], True),
        (["-n", "elsewhere"], False),
        (["-n", "127.0.0.1", "-V", "-2d:-1d"], False),
    ],
)
def test_a_sites_authority_vouches_for_the_hosts_that_it_names(reach, known, site, tmp_path, terms, trusted):
    key = tmp_path / "host"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    subprocess.run(["ssh-keygen", "-q", "-s", site.key, "-h", "-I", "host", *terms, f"{key}.pub"], check=True)
    machine = site.add_host(jump=None, sshd_config=[f"HostKey {key}", f"HostCertificate {key}-cert.pub"])
    known.write_text(f"@cert-authority *127.0.0.1* {site.key.with_suffix('.pub').read_text()}")
    if trusted:
        assert reach(machine.alias)
    else:
        with pytest.raises(NoConnectionError, match="not known"):
            reach(machine.alias)
