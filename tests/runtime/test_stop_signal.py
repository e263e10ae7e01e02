import pytest

pytestmark = pytest.mark.slow

SAVE = "trap 'echo saved; exit 0' USR1; sleep 200 & wait"


@pytest.mark.parametrize(
    ("command", "said"),
    [
        (SAVE, "saved"),
        ("sh save.sh; echo outer", "saved\nouter"),
        ("trap 'echo tidied' EXIT; sleep 200 || echo on", "on"),
    ],
)
def test_the_signal_reaches_a_shell_only_if_it_has_a_trap_for_it(user, command, said):
    user.write("save.sh", SAVE)
    run = user.submit(command, resources={"time": "60s"}, stop_signal="USR1", stop_notice="55s")
    assert user.wait(run)["state"] == "timeout"
    assert f"\n{said}\n" in user.log(run)
