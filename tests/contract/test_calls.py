import json

import pytest

SCRIPT = """
    import dataclasses, json, os, sys
    import hpckit

    @dataclasses.dataclass
    class Fit:
        lr: float
        weights: bytes

    def train(lr):
        if os.environ["HPCKIT_ATTEMPT"] == "1":
            raise KeyError(lr)
        return Fit(lr, bytes(200_000))

    def square(n):
        return {"square": n * n}

    if __name__ == "__main__":
        with hpckit.Executor(yes=True) as pool:
            if sys.argv[1] == "map":
                print(json.dumps(list(pool.map(square, range(int(sys.argv[2]))))))
            else:
                future = pool.submit(train, lr=0.5)
                error = future.exception()
                assert isinstance(error, KeyError) and "raise KeyError(lr)" in str(error.__cause__), error
                assert future.run.resume(yes=True).result() == Fit(0.5, bytes(200_000))
                assert future.run.rerun(yes=True).wait().state == "failed"
                print(future.run.id)
"""


def test_a_call_raises_then_returns_after_a_resume_and_another_process_gets_its_result(user, site):
    user.write("train.py", SCRIPT)
    run = user.python("train.py", "one").stdout.strip()
    assert user.status(run)["params"] == {"lr": "0.5"}
    later = f"""
import hpckit, pytest
print(hpckit.get("{run}").result().lr)
pytest.raises(KeyError, hpckit.get().result)  # The rerun's first attempt.
"""
    assert user.python("-c", later).stdout == "0.5\n"


@pytest.mark.needs("sweeps")
def test_a_map_is_one_sweep_whose_numbers_are_in_results(user, site):
    user.write("train.py", SCRIPT)
    assert json.loads(user.python("train.py", "map", 3).stdout) == [{"square": n * n} for n in range(3)]
    rows = json.loads(user("results", "square", "--json").stdout)
    assert [(row["params"], row["metrics"]) for row in rows] == [({"n": str(n)}, {"square": n * n}) for n in range(3)]
