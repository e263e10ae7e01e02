"""Functions of a script's `__main__`."""

import textwrap

import pytest

from hpckit.runs.calls.script import Script


def assigned(tmp_path, text):
    (tmp_path / "script.py").write_text(textwrap.dedent(text))
    return Script(tmp_path / "script.py").assigned({"train"})


@pytest.mark.parametrize(
    ("line", "names"),
    [
        ("LR = 0.5", {"LR"}),
        ("for LR in [1]: pass", {"LR"}),
        ("CONFIG['depth'] = 3", {"CONFIG"}),
        ("CONFIG.update(depth=3)", {"CONFIG"}),
        ("import json", {"json"}),
        ("seed = pool = OTHER = 1", set()),  # An argument of the function's, and names that it doesn't use.
        ("print(LR, CONFIG['depth'])", set()),
    ],
)
def test_the_globals_that_only_this_machine_assigns_are_found(tmp_path, line, names):
    start = """
        LR, CONFIG, OTHER, cached = 0.1, {}, 0, None
        def helper():
            global cached
            cached = cached or json.dumps(CONFIG)
        def train(seed):
            return [LR for _ in helper()]
    """
    assert assigned(tmp_path, f"{start}\n        if __name__ == '__main__':\n            {line}") == names
    if "import" not in line:
        in_main = f"{start}\n        def main():\n            {'global LR' * ('LR' in names)}\n            {line}"
        assert assigned(tmp_path, in_main) == names


def test_what_the_import_assigns_too_is_left_to_the_cluster(tmp_path):
    text = """
        def choose():
            global DEVICE
            DEVICE = "cuda"
        choose()
        def train(): return DEVICE
    """
    assert assigned(tmp_path, text) == set()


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
    assert "each call would submit again" in user.python("-c", "import train", status=1).stderr
