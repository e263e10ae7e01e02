"""Getting into a running job, and the servers that hpckit starts in one."""

import re
import signal

import pytest

from tests.interactive import live
from tests.user import until


@pytest.mark.needs("enter")
def test_a_running_job_can_be_entered_and_its_port_reached(user):
    user.write("page.txt", "from the job")
    setup = ["export MOOD='very calm'", "echo once >>set-up"]
    run = user.submit(live.WEB_SERVER, environment={"setup": setup})
    port = until(lambda: re.search(r"port (\d+)", user.log(run)))[1]

    done = user("shell", run, "--", 'echo "$MOOD $HPCKIT_RUN_ID"; cat set-up -; exit 7', status=7, input="typed\n")
    assert done.stdout == f"very calm {run}\nonce\ntyped\n"

    forward = user.start("forward", run, port)
    address = live.address(forward)
    assert live.web().get(f"{address}/page.txt", timeout=120).text == "from the job"
    user("cancel", run)
    assert forward.wait(120) == 0
    assert not live.listens(int(address.rpartition(":")[2]))


@pytest.mark.needs("services")
def test_a_fresh_allocation_ends_with_its_shell(user):
    run = user("shell", "--", "sh", "-c", 'echo "$HPCKIT_RUN_ID"; exit 3', status=3).stdout.strip()
    ended = user.wait(run)
    assert (ended["state"], ended["exit_code"]) in (("failed", 3), ("completed", 0))  # The latter if hpckit is slow.


@pytest.mark.slow
@pytest.mark.needs("services")
def test_a_kernel_outlives_the_command_and_stop_leaves_nothing(user):
    user.write("model.py", "SIZE = 7")
    job = user.job("python train.py", environment={"venv": live.venv()})
    first = live.Lab(user, job)
    assert first.call("GET", "/api/kernels", token="").status_code == 403
    kernel = first.new_kernel()
    runtime = first.execute(kernel, "import model, os; kept = model.SIZE; print(os.environ['JUPYTER_RUNTIME_DIR'])")
    assert live.processes(runtime)
    first.command.send_signal(signal.SIGHUP)  # The terminal is closed.
    first.command.wait(120)

    second = live.Lab(user, job)
    assert second.address == first.address
    assert second.execute(kernel, "print(kept * 6)") == "42"
    (run,) = live.active(user, "jupyter")

    user("jupyter", "--stop")
    assert second.command.wait(120) == 0
    assert user.status(run["id"])["state"] == "cancelled"
    assert not live.listens(second.port)
    until(lambda: not live.processes(runtime.removesuffix("/runtime")))
