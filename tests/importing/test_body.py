import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hpckit.config import clusters
from hpckit.errors import InputError
from hpckit.importing import conversion
from tests.importing.scripts import keys, rendered, save


def output(script, folder, *args):
    done = subprocess.run(["bash", "-c", script, "job", *args], cwd=folder, capture_output=True, text=True)
    return done.returncode, done.stdout


@pytest.mark.parametrize(
    ("body", "environment", "command"),
    [
        (
            "module purge\nml gcc cuda/12  # GPU\n\nmodule add R\nrun",
            {"modules": ["purge", "gcc", "cuda/12", "R"]},
            "run",
        ),
        ("module load a\ncd x\nmodule load b", {"modules": ["a"]}, "cd x\nmodule load b\n"),
        ("source ~/v/bin/activate\nmodule load a\nrun", {"venv": "~/v"}, "module load a\nrun\n"),
        ('. "$HOME/v/bin/activate"\n# Train.\nrun "$1"', {"venv": "$HOME/v"}, '# Train.\nrun "$1"\n'),
        ('eval "$(conda shell.bash hook)"\nconda activate ml\nrun', {"conda": "ml"}, "run"),
        ("module load conda\nsource activate ml\nrun", {"modules": ["conda"], "conda": "ml"}, "run"),
    ],
)
def test_a_leading_run_of_set_up_becomes_the_environment(tmp_path, body, environment, command):
    imported = keys(save(tmp_path, "-N 1", body=body))
    assert (imported["environment"], imported["command"]) == (environment, command)


@pytest.mark.parametrize(
    "first",
    [
        "module load $COMPILER",
        "module load a || exit",
        "module load a \\\n b",
        "ml -intel",
        "ml spider cuda",
        "source venv/bin/activate",
        "source ~/miniconda3/bin/activate",
        "source /opt/conda/etc/profile.d/conda.sh\nconda activate ml",
        'eval "$(conda shell.bash hook)"\ndate',
        "set -e\nmodule load a",
    ],
)
def test_set_up_that_might_mean_something_else_stays_in_the_command(tmp_path, first):
    imported = keys(save(tmp_path, "-N 1", body=f"{first}\nrun"))
    assert (imported.get("environment"), imported["command"]) == (None, f"{first}\nrun\n")


def test_a_site_that_purges_before_loading_does_not_purge_for_a_script_that_did_not(tmp_path):
    draft = conversion.convert(save(tmp_path, body="module load a\nrun"), clusters.load("rwth"))
    assert draft.values["command"] == "module load a\nrun\n"


@pytest.mark.parametrize(
    ("directive", "body", "launcher"),
    [
        ("-n 4", 'srun python x.py --lr 0.1 "$@"', "srun"),
        ("-N 2", "srun python x.py", None),
        ("-n 4", "srun -n 1 python x.py", None),
        ("-n 4", "srun python x.py > out", None),
        ("-n 4", "srun python x.py $SLURM_PROCID", None),
        ("-n 4", "srun python x.py\ndate", None),
        ("-n 4", "mpirun python x.py", None),
    ],
)
def test_only_one_plain_srun_becomes_the_launcher(tmp_path, directive, body, launcher):
    imported = keys(save(tmp_path, directive, body=body))
    assert imported.get("launcher") == launcher
    assert imported["command"].strip() == (body.removeprefix("srun ") if launcher else body)


@pytest.mark.parametrize(
    ("shebang", "body", "expected"),
    [
        ("#!/bin/bash", 'false\nfalse | cat\necho "$1" "${#1}" {{x}}', (0, "ab 2 {{x}}\n")),
        ("#!/bin/bash -e", "echo one\nfalse\necho two", (1, "one\n")),
        ("#!/bin/bash", "set -eo pipefail\nfalse | cat\necho two", (1, "")),
        ("#!/bin/sh", "cat <<-X\n\tone  \n\n#SBATCH -N 9\n\tX\nexit 3", (3, "one  \n\n#SBATCH -N 9\n")),
        (f"#!{sys.executable}", "import sys\nif 1:\n    print(sys.argv[1], '$HOME')", (0, "ab $HOME\n")),
    ],
)
def test_the_body_behaves_as_before(tmp_path, shebang, body, expected):
    assert output(rendered(save(tmp_path, "-N 1", body=body, shebang=shebang), "slurm"), tmp_path, "ab") == expected


def test_the_body_starts_where_it_used_to(tmp_path):
    (tmp_path / "a b").mkdir()
    script = rendered(save(tmp_path, "--chdir='a b'", body="pwd -P"), "slurm")
    expected = (0, f"{tmp_path.resolve()}/a b\n")
    assert output(script, tmp_path) == expected
    assert output(f"SLURM_SUBMIT_DIR={tmp_path}\n{script}", tmp_path / "a b") == expected


def test_a_login_shell_still_gets_the_functions_of_a_login(tmp_path, own_settings):
    (own_settings / ".bash_profile").write_text('conda() { echo "$@"; }\n')
    path = save(tmp_path, "-N 1", body="cd .\nconda activate ml", shebang="#!/bin/bash -l")
    assert output(rendered(path, "slurm"), tmp_path)[1].endswith("activate ml\n")


def test_directives_that_sbatch_ignores_are_ignored_with_a_warning(tmp_path, capsys):
    path = save(tmp_path, "-N 1", body="  #SBATCH -c 2\n##SBATCH -c 3\n# SBATCH -c 4\nset -e\n#SBATCH -c 5\nrun")
    assert keys(path)["resources"] == {"nodes": 1}
    indented, late = (line for line in capsys.readouterr().err.splitlines() if "warning" in line)
    assert "job.sh:3: #SBATCH -c 2 is indented" in indented
    assert "job.sh:7: #SBATCH -c 5 is ignored" in late


def test_a_pasted_no_break_space_in_the_body_is_pointed_out(tmp_path, capsys):
    keys(save(tmp_path, "-N 1", body="module load\xa0a\nrun"))
    assert "job.sh:3: this line holds a no-break space" in capsys.readouterr().err


def test_a_script_for_two_schedulers_is_read_for_the_cluster_in_hand(tmp_path, capsys):
    path = save(tmp_path, "-t 5", body="#BSUB -W 7\nrun")
    assert [conversion.convert(path, clusters.load(name)).get("time") for name in ("slurm", "lsf")] == ["5m", "7m"]
    assert "the #BSUB lines are left out" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        ("# Nothing.", "no command"),
        ("#SBATCH -N 1\n" * 30_000 + "run", "more than 100,000"),
        ("#PBS -l nodes=1\nrun", "not #PBS"),
    ],
    ids=["empty", "huge", "pbs"],
)
def test_a_file_that_is_no_job_is_refused(tmp_path, body, problem):
    with pytest.raises(InputError, match=problem):
        keys(save(tmp_path, body=body))


PIECES = "#SBATCH #BSUB -J -n -N -R -W -M -t -a -gpu --mem --gres= --chdir= -cwd gpu: num= rusage[mem= span[ptile= ]"
PIECES += " [ 0 1 4 99999999999999 G : - % , \" ' \\ # = srun module load <<E E \u0663 \xb2 \x1b"
SOUP = st.lists(st.sampled_from([*PIECES.split(), " ", " ", "\t", "\n", "\n#SBATCH ", "\n#BSUB "]), max_size=25)


@settings(max_examples=300)
@given(SOUP.map("".join), st.sampled_from(["slurm", "lsf"]))
def test_any_text_is_imported_or_refused(tmp_path, text, kind):
    path = tmp_path / "job.sh"
    path.write_text(f"#!/bin/bash\n#{'SBATCH' if kind == 'slurm' else 'BSUB'} {text}\necho end\n", encoding="utf-8")
    try:
        script = rendered(path, kind)
    except InputError as error:
        assert str(error).startswith(str(tmp_path))
    else:
        assert script.endswith("echo end\n")
