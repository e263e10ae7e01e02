"""No command takes more requests for more points."""

import re

import pytest

pytestmark = pytest.mark.cluster
# Each log is longer than the first piece that is asked for, and has a progress bar.
COMMAND = 'seq 5000; printf "\\r%s" $(seq 500); echo "{\\"n\\": $n}" >metrics.json; exit $((n % 2))'
COMMANDS = [
    "status RUN",
    "wait RUN",
    "logs RUN",
    "logs RUN --tail 2",
    "logs RUN --follow",
    "why RUN",
    "results RUN",
    "fetch RUN",
    "resume RUN --set directives.slurm=[--hold]",
    "cancel RUN",
    "rerun RUN",
    "clean RUN --code --yes",
    "clean RUN --yes",
]


def test_a_sweep_of_sixty_takes_as_many_requests_as_one_of_six(slurm_user):
    def requests(count):
        run = slurm_user.wait(slurm_user.submit(COMMAND, sweep={"n": f"1..{count}"}, points_per_job=count))["id"]
        counts = {}
        for command in COMMANDS:
            done = slurm_user(*command.replace("RUN", run).split(), env={"HPCKIT_DEBUG": "1"}, status=None)
            assert done.returncode in (0, 1), done.stderr
            counts[command] = len(re.findall(r"(?m)^\S+ hpckit #[\d.]+ \S+ > ", done.stderr))
        return counts

    few, many = requests(6), requests(60)
    assert all(few.values())
    assert {command: count for command, count in many.items() if count > few[command]} == {}
