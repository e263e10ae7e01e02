"""On the `local` cluster."""

import asyncio
import concurrent.futures as futures
import os
import pickle
import shutil
import sys
import threading
import time
from functools import partial
from pathlib import Path

import pytest

import hpckit
from hpckit.runs.calls import pickling, returns
from tests.user import until

pytestmark = pytest.mark.slow

WORK = '''
import os, sys, threading, time
from pathlib import Path

class Picky(Exception):
    def __init__(self, name, size):
        super().__init__(f"{name} is {size}")
        self.size = size

class Marks:
    """Leaves a file wherever it is unpickled."""
    def __init__(self, path):
        self.path = path
    def __reduce__(self):
        return Path.touch, (self.path,)

def add(a, b=0, token=""):
    return a + b

def pid(_):
    return os.getpid()

def until_there(path, value=None):
    while not path.exists():
        time.sleep(0.05)
    return value

def fail(how):
    if how == "picky":
        raise Picky("batch", 3)
    if how == "unknown here":
        Path("only_there.py").write_text("class Odd(Exception): pass")
        __import__("importlib").invalidate_caches()
        raise __import__("only_there").Odd("far away")
    if how == "exit":
        sys.exit(0)
    if how == "vanish":
        os._exit(0)
    if how == "fork" and not os.fork():
        return "the child's"
    if how == "fork":
        os.wait()
    if how == "kill":
        os.kill(os.getpid(), 9)
    if how == "hang":
        time.sleep(600)
    return threading.Lock() if how == "lock" else how
'''


@pytest.fixture
def work(user, monkeypatch):
    user.write("work.py", WORK)
    user.python("-c", "")  # So that its jobs end with the test.
    monkeypatch.chdir(user.project)
    monkeypatch.syspath_prepend(user.project)
    monkeypatch.setattr(returns, "_PAUSES", ())
    yield __import__("work")
    del sys.modules["work"]


def local(**keys):
    return hpckit.Executor(cluster="local", **keys)


def test_futures_work_with_the_standard_librarys_functions(work, tmp_path):
    ended = []
    with local() as pool:
        slow = pool.submit(work.until_there, tmp_path / "go", "slow")
        quick = pool.submit(work.add, 1, b=2, token="hunter2")
        slow.add_done_callback(lambda future: ended.append(future.result()))
        assert isinstance(pool, futures.Executor) and isinstance(quick, futures.Future)
        assert next(futures.as_completed([slow, quick])) is quick
        with pytest.raises(futures.TimeoutError):
            slow.result(0.1)
        until(slow.running)
        assert not slow.cancel()
        failing = pool.submit(work.add, 1, "a")
        assert futures.wait([slow, quick, failing], return_when=futures.FIRST_EXCEPTION).not_done == {slow}

        async def awaited():
            return await asyncio.wrap_future(quick)

        assert asyncio.run(awaited()) == 3
        (tmp_path / "go").touch()
    assert ended == ["slow"]
    assert (quick.run.name, quick.run.jobs[0].params) == ("add", {"a": "1", "b": "2"})
    with pytest.raises(RuntimeError, match="after shutdown"):
        pool.submit(work.add, 1)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_callback_may_wait_for_another_call_or_exit(work, tmp_path):
    inner, ended = [], threading.Event()
    with local() as pool:
        first = pool.submit(work.until_there, tmp_path / "go")
        first.add_done_callback(lambda _: inner.append(pool.submit(work.add, 2).result()) or ended.set())
        first.add_done_callback(sys.exit)
        (tmp_path / "go").touch()
        assert ended.wait(120)
        assert pool.submit(work.add, 3).result() == 3
    assert inner == [2]


def test_each_way_to_end_without_a_result_raises_and_leaves_the_other_calls_alone(work):
    ways = ["hang", "picky", "unknown here", "exit", "vanish", "kill", "lock", "fork"]
    pool = local(resources={"time": "4s"}, max_parallel=2)
    run = pool.map(work.fail, ways).run
    pool.shutdown()
    errors = {}
    for number, way in enumerate(ways[:-1]):
        with pytest.raises((hpckit.CallError, work.Picky, TypeError)) as caught:
            hpckit.get(f"{run.id}/{number}").result()
        errors[way] = caught.value
    assert hpckit.get(f"{run.id}/7").result() == "fork"
    assert (type(errors["picky"]), str(errors["picky"]), errors["picky"].size) == (work.Picky, "batch is 3", 3)
    assert 'raise Picky("batch", 3)' in str(errors.pop("picky").__cause__)
    assert "can't be pickled" in str(errors.pop("lock").__cause__)
    assert {type(error) for error in errors.values()} == {hpckit.CallError}
    assert "only_there.Odd: far away" in str(errors["unknown here"])
    assert "sys.exit(0)" in str(errors["exit"])
    assert "failed: the process ended before the function returned" in str(errors["vanish"])
    assert errors["kill"].why.state == "failed"
    assert errors["hang"].why.cause == "it reached its time limit of 4s"
    assert errors["hang"].why.fix in str(errors["hang"])


def test_a_map_keeps_its_order_and_a_chunk_shares_a_process(work):
    with local() as pool:
        sums = pool.map(partial(work.add, b=100), range(20))
        pids = pool.map(work.pid, range(5), chunksize=2)
        assert list(pool.map(work.add, [])) == []
    assert list(sums) == hpckit.get(sums.run.id).result() == list(range(100, 120))
    first, second, third, _, _ = values = list(pids)
    assert first == second != third
    assert hpckit.get(pids.run.id).result() == values
    assert hpckit.get(f"{sums.run.id}/7").rerun().result() == 107


def test_a_map_that_times_out_cancels_the_calls_that_wait(work, tmp_path):
    with local(max_parallel=1) as pool:
        values = pool.map(work.until_there, [tmp_path / "go"] * 3, timeout=0)
        until(lambda: values.run.refresh().state == "running")
        with pytest.raises(futures.TimeoutError):
            next(values)
        (tmp_path / "go").touch()
    assert [job.state for job in values.run.wait().jobs] == ["completed", "cancelled", "cancelled"]


def test_nothing_is_unpickled_until_a_result_is_asked_for(work, user, tmp_path):
    with local() as pool:
        future = pool.submit(work.Marks, tmp_path / "mark")
        futures.wait([future])
    for command in ("status", "wait", "why", "results", "show", "fetch"):
        user(command, future.run.id)
    assert not (tmp_path / "mark").exists()
    future.result()
    assert (tmp_path / "mark").exists()


def test_limits_on_size_lose_nothing(work, monkeypatch):
    monkeypatch.setattr(pickling, "MOST_BYTES", 1000)
    monkeypatch.setattr(returns, "MOST_BYTES", 1000)
    with local() as pool:
        with pytest.raises(hpckit.InputError, match="under `inputs`"):
            pool.submit(len, bytes(1001))
        future = pool.submit(bytes, 5000)
    with pytest.raises(hpckit.HpckitError, match=r"hpckit fetch \w+ run-dir/returns/0.1.pickle"):
        future.result()
    fetched = future.run.fetch("run-dir/returns/0.1.pickle") / "run-dir/returns/0.1.pickle"
    assert pickle.loads(fetched.read_bytes()) == bytes(5000)
    assert len(hpckit.status()) == 1


def test_a_purged_result_is_an_error_and_so_is_a_change_that_the_call_would_ignore(work):
    with local() as pool:
        run = pool.submit(work.add, 1).run
    for change in ({"set": {"params.a": 5}}, {"set": {"command": "true"}}, {"args": ["5"]}):
        with pytest.raises(hpckit.InputError, match="is a function call"):
            run.rerun(**change)
    shutil.rmtree(Path(run.dir, "returns"))
    with pytest.raises(hpckit.CallError, match="gone from the cluster"):
        run.result()
    with pytest.raises(hpckit.InputError, match="no function call"):
        hpckit.submit({"command": "true"}, cluster="local").result()


def test_a_job_file_gives_the_environment_and_an_edit_between_calls_is_named(work, user, capsys):
    job = user.job("python train.py", environment={"variables": {"A": "file", "B": "file"}})
    with hpckit.Executor(job, cluster="local", environment={"variables": {"B": "key"}}) as pool:
        assert list(pool.map(os.getenv, "AB")) == ["file", "key"]
        user.write("work.py", WORK.replace("a + b", "a - b"))
        assert pool.submit(work.add, 5, 2).result() == 3
    assert "now runs the new code:\n  work.py" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("keys", "call", "message"),
    [
        ({"command": "true"}, (int,), "the function takes its place"),
        ({"max_workers": 2}, (int,), "max_parallel"),
        ({"sweep": {"n": [1]}}, (int,), "pass sweep=None"),
        ({"resource": {}}, (int,), "did you mean resources"),
        ({}, (3,), "can't be called"),
        ({}, (id, threading.Lock()), "can't be pickled"),
        ({"environment": {"python": "3.6"}}, (lambda: time,), "it is a lambda.* the job's is 3.6"),
        ({"code": {"exclude": ["work.py"]}}, None, "work.py, which is ignored or excluded"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_queued(work, keys, call, message):
    with pytest.raises(hpckit.InputError, match=message):
        local(**keys).submit(*call or (work.add, 1))
    assert hpckit.status() == []
