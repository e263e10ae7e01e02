"""Functions of a script's `__main__`."""

import pytest

from hpckit.runs.calls.script import MainScript, NotImportableError

START = """
import functools, settings
LR, CONFIG, OTHER, cached = 0.1, {}, 0, {}
class Base:
    def rate(self): return LR, CONFIG
def rate(): return LR, CONFIG
"""
WAYS_TO_READ = [
    "def train(seed): return [rate() for _ in cached]",
    "class train(Base): pass",
    "RATES = {'a': rate}\ndef train(): return RATES['a']()",
    "RATES = []\nRATES.append(rate)\ndef train(): return RATES[0]()",
    "train = functools.partial(rate)",
    "base = Base()\ndef train(): return base.rate()",
    "def train(how=rate): return how()",
    "@settings.register\ndef other(): return rate()\ndef train(): return settings.find('other')()",
]


def read(tmp_path, *lines):
    (tmp_path / "script.py").write_text("\n".join([START, *lines]))
    return MainScript(tmp_path / "script.py")


def sent(script, shares_files=False):
    script.note_use = lambda: None  # The script that runs is pytest.
    return script.globals_for({"train"}, shares_files=shares_files)


@pytest.mark.parametrize("train", WAYS_TO_READ)
@pytest.mark.parametrize("start", ["if __name__ == '__main__':", "def main():\n    global LR"])
def test_a_global_that_only_this_machine_sets_is_sent_however_the_function_reaches_it(tmp_path, train, start):
    assert sent(read(tmp_path, train, start, "    LR = seed = OTHER = 0.5")) == {"LR"}
    assert "CONFIG" not in sent(read(tmp_path, train, start, "    print(CONFIG['depth'])"))
    for change in ("CONFIG['depth'] = 3", "CONFIG.update(depth=3)", "setattr(CONFIG, 'a', 1)"):
        with pytest.raises(NotImportableError, match=r"script.py:\d+ changes CONFIG"):
            sent(read(tmp_path, train, start, f"    {change}"))


def test_a_function_that_looks_names_up_may_reach_any(tmp_path):
    train = "def train(): return globals()['rate']()"
    assert sent(read(tmp_path, train, "if __name__ == '__main__': LR = pool = 0.5")) == {"LR"}


def test_what_the_job_sets_itself_is_left_to_it(tmp_path):
    choosing = "def choose():\n    global DEVICE\n    DEVICE = 'cuda'\nchoose()"
    assert sent(read(tmp_path, choosing, "def train():\n    cached['a'] = DEVICE")) == set()


def test_a_script_that_writes_as_it_is_imported_is_not_imported_among_its_own_files(tmp_path):
    script = read(tmp_path, "LOG = open('summary.csv', 'w')", "def train(): pass")
    assert sent(script) == set()
    with pytest.raises(NotImportableError, match="writes files"):
        sent(script, shares_files=True)


def test_a_change_to_a_module_counts_unless_the_job_makes_it_too(tmp_path):
    script = read(tmp_path, "settings.A = 1", "def train(): pass", "if __name__ == '__main__': settings.B = 2")
    assert list(script.changed_modules({"train"})) == [("script.py:10 changes settings", "settings")]
    assert len(list(script.changed_modules(set()))) == 2


@pytest.mark.slow
@pytest.mark.parametrize("start", [["pkg/train.py"], ["-m", "pkg.train"]])
def test_a_script_gets_its_arguments_its_globals_and_children_that_import_it(user, start):
    user.write("pkg/data.py", "SIZE = 7\n")
    script = f"""
        import multiprocessing, sys
        import hpckit
        from {"." * (start[0] == "-m")}data import SIZE

        WORD, LR = sys.argv[1], 0.1

        def size(_):
            return SIZE

        def train():
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                return WORD, LR, pool.map(size, [0]), __name__

        if __name__ == "__main__":
            LR = 0.5
            print(hpckit.Executor(cluster="local").submit(train).result())
    """
    user.write("pkg/train.py", script)
    assert user.python(*start, "word").stdout == "('word', 0.5, [7], '__mp_main__')\n"


@pytest.mark.slow
def test_a_script_without_a_guard_is_not_imported_and_a_module_that_submits_is_stopped(user):
    script = """
        import hpckit
        class Score(float): pass
        def train(): return Score(2), __name__
        score, name = hpckit.Executor(cluster="local").submit(train).result()
        print(type(score) is Score, name)
    """
    user.write("train.py", script)
    assert user.python("train.py").stdout == "True __main__\n"
    early = "import hpckit\npool = hpckit.Executor(cluster='local')\ndef one(): return 1\n"
    user.write("early.py", early + "if __name__ == '__main__': print(pool.submit(one).result())")
    assert user.python("early.py").stdout == "1\n"
    assert "each call would submit again" in user.python("-c", "import train", status=1).stderr


@pytest.mark.slow
def test_a_change_that_the_script_hides_is_named_and_what_differs_by_machine_is_not(user):
    user.write("config.py", "LR = 0.1\ndef set_lr(lr):\n    global LR\n    LR = lr\n")
    script = """
        import argparse, os, sys
        import config, hpckit

        class Settings:
            depth = 2
            @classmethod
            def deepen(cls): cls.depth = 3
        args, TABLE, SEEN, WHERE = argparse.Namespace(seed=0), {"a": {"b": 1}}, [], "here"
        PID = os.getpid()
        if "HPCKIT_RUN_ID" in os.environ:
            WHERE = "there"

        def train(): return Settings.depth, args.seed, TABLE, PID, WHERE

        if __name__ == "__main__":
            pool, alias = hpckit.Executor(cluster="local"), TABLE["a"]
            SEEN.append(pool.submit(train).result())
            print("changing", file=sys.stderr)
            Settings.deepen(), config.set_lr(0.5), vars(args).update(seed=1)
            alias["b"] = 2
            pool.submit(train).result()
    """
    user.write("train.py", script)
    before, after = user.python("train.py").stderr.split("changing")
    assert before == ""
    assert "of: config.LR, Settings.depth, " in after and "args.seed" in after and "TABLE['a']['b']" in after


@pytest.mark.slow
def test_a_cached_function_travels_by_value_too(user):
    script = """
        import functools, hpckit
        @functools.cache
        def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
        print(hpckit.Executor(cluster="local").submit(fib, 80).result())
    """
    user.write("train.py", script)
    assert user.python("train.py").stdout == "23416728348467685\n"
