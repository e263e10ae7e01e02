import pytest

from hpckit.runs import planning, unused_params


@pytest.fixture
def warning(user, capsys):
    def of(command, **keys):
        path = user.project / user.job(command, sweep={"lr": [0.1, 0.2]}, **keys)
        unused_params.warn_of_sweeps(planning.plan(path, "local", None, ()))
        return capsys.readouterr().err

    return of


@pytest.mark.parametrize("command", ["python train.py --lr $LR", "python train.py lr=${LR}"])
def test_a_command_that_uses_only_other_variables_is_warned_of(user, warning, command):
    user.write("train.py", "print('unrolled')")
    user.write("other.yaml", "sweep: {lr: [1, 2]}")
    assert "sets lr, but its command uses $LR" in warning(command)


@pytest.mark.parametrize(
    "command",
    ["train $lr $HOME", "train ${lr:-1}", "train $HOME $((lr * 2))", "train $HOME/$HPCKIT_POINT", "python train.py"],
)
def test_a_command_that_may_read_the_sweep_is_not(warning, command):
    assert warning(command) == ""


def test_the_environment_may_read_it(warning):
    assert warning("train $LR", environment={"variables": {"LR": "$lr"}}) == ""


def test_only_shipped_files_count(user, warning):
    user.write("src/train.py", "os.environ['lr']")
    assert warning("python src/train.py $HOME") == ""
    assert "sets lr" in warning("python src/train.py $HOME", code={"exclude": ["src/"]})
    assert "sets lr" in warning("python src/train.py $HOME", code=False)


def test_a_project_that_is_too_large_to_search_gets_the_benefit_of_the_doubt(user, warning):
    for number in range(33):
        with (user.project / f"{number}.bin").open("wb") as file:
            file.truncate(1 << 20)
    assert warning("train $LR") == ""


def test_submit_gives_the_warning(user):
    said = user("submit", user.job("echo $LR", sweep={"lr": [1, 2]}), "--cluster", "local").stderr
    assert "sets lr, but its command uses $LR" in said


def test_searching_the_code_repeats_none_of_its_warnings(user):
    job = user.job("echo $LR", sweep={"lr": [1, 2]}, code={"include": ["missing/"]})
    assert user("submit", job, "--cluster", "local").stderr.count("missing/") == 1
