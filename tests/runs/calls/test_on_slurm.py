"""Real Slurm, whose Pythons have no hpckit."""

import json
import sys
import textwrap

import pytest

from tests import stacks

pytestmark = pytest.mark.cluster

START = """
import concurrent.futures as futures, os, pathlib, sys, time
import hpckit
from hpckit import Executor
"""


def program(user, functions, main):
    lines = [START, textwrap.dedent(functions), 'if __name__ == "__main__":']
    user.write("program.py", "\n".join([*lines, textwrap.indent(textwrap.dedent(main), "    ")]))
    return "program.py"


def test_a_function_runs_on_another_python_and_a_lambda_is_refused_there_before_queueing(slurm_user):
    version = "3.15" if sys.version_info[:2] == (3, 10) else "3.10"
    functions = """
        def where(path):
            return sys.version_info[:2], path / "x", hpckit.__file__.rpartition("/")[0].endswith("/calls")
    """
    main = f"""
        with Executor(environment={{"variables": {{"PATH": "{stacks.interpreter(version).parent}:$PATH"}}}}) as pool:
            found = pool.submit(where, pathlib.Path("a")).result()
            assert found == (({version.replace(".", ", ")}), pathlib.Path("a/x"), True)
            pool.submit(lambda: 1)
    """
    error = slurm_user.python(program(slurm_user, functions, main), status=1).stderr
    assert "since it is a lambda" in error and f"the job's is {version}" in error
    assert [run["state"] for run in json.loads(slurm_user("status", "--json").stdout)] == ["completed"]


def test_a_lambda_runs_where_the_versions_match_though_the_cluster_has_no_cloudpickle(slurm_user):
    python = stacks.interpreter("{}.{}".format(*sys.version_info))
    main = f"""
        with Executor(environment={{"variables": {{"PATH": "{python.parent}:$PATH"}}}}) as pool:
            print(pool.submit(lambda n: lambda: n + 1, 1).result()())
    """
    assert slurm_user.python(program(slurm_user, "", main)).stdout == "2\n"


@pytest.mark.parametrize("launcher", ["srun", "mpi", "torchrun"])
def test_every_rank_runs_it_the_result_is_rank_0s_and_any_ranks_exception_comes_back(slurm_user, launcher):
    functions = """
        def rank(failing):
            number = int(os.environ.get("OMPI_COMM_WORLD_RANK") or os.environ["RANK"])
            pathlib.Path(f"rank{number}").touch()
            if failing and number:
                raise ValueError(f"on rank {number}")
            time.sleep(600 if failing else 0.5 * number)
            return number
    """
    variables = {"PATH": f"$PATH:{stacks.conda()}/bin"} if launcher == "torchrun" else {}
    keys = {"launcher": launcher, "resources": {"tasks_per_node": 2}, "environment": {"variables": variables}}
    main = f"""
        with Executor({keys}) as pool:
            good, bad = pool.submit(rank, False), pool.submit(rank, True)
        print(good.result(), repr(bad.exception()), sorted(path.name for path in good.run.fetch("rank*").glob("rank*")))
    """
    printed = slurm_user.python(program(slurm_user, functions, main)).stdout
    assert printed == "0 ValueError('on rank 1') ['rank0', 'rank1']\n"


def test_a_memory_kill_says_why_and_calls_that_wait_can_be_cancelled_from_anywhere(slurm_user):
    functions = """
        def hog():
            held = b"x" * (400 << 20)
            time.sleep(600)
    """
    main = """
        killed = Executor(resources={"memory": "100M"}).submit(hog)
        pool = Executor(directives={"slurm": ["--hold"]})
        ours, theirs, last = (pool.submit(int) for _ in range(3))
        assert ours.cancel() and ours.cancelled() and ours.run.refresh().state == "cancelled"
        hpckit.get(theirs.run.id).cancel()
        assert not futures.wait([ours, theirs]).not_done and theirs.cancelled()
        pool.shutdown(cancel_futures=True)
        assert last.cancelled()
        print(killed.exception().why.state, killed.exception())
    """
    printed = slurm_user.python(program(slurm_user, functions, main)).stdout
    assert printed.startswith("out_of_memory") and "ran out of memory at 100M" in printed


def test_a_map_takes_few_jobs_and_runs_in_an_allocation_too(slurm_user):
    held = json.loads(slurm_user("alloc", "--cpus", "2", "--json").stdout)
    functions = 'def job(_): return os.environ["SLURM_JOB_ID"]'
    main = """
        print(len(set(Executor(resources={"time": "1m"}).map(job, range(24)))))
        print(*set(Executor(inside="alloc").map(job, range(12))))
    """
    assert slurm_user.python(program(slurm_user, functions, main)).stdout == f"8\n{held['scheduler_id']}\n"
