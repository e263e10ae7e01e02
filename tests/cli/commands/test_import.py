import json
import re
from pathlib import Path

import pytest
import yaml

SLURM = """
    #!/bin/bash
    #SBATCH -J old --qos=normal
    #SBATCH -t 5 -c 2 --mem=1G
    #SBATCH --array=1-2%1
    #SBATCH --mail-type=END
    module load CUDA/11.8.0
    false
    echo "$1 $LOADED_CUDA $SLURM_ARRAY_TASK_ID $(cat notes.txt)"
"""
LSF = """
    #BSUB -J "old[1-2]"
    #BSUB -W 5 -n 2 -R "span[hosts=1] rusage[mem=1GB]"
    #BSUB -gpu "num=1:mode=exclusive_process"
    false
    echo "$1 $HPCKIT_POINT ${#CUDA_VISIBLE_DEVICES} $(cat notes.txt)"
"""


def test_import_prints_a_job_file_and_never_runs_the_script(user):
    user.write("job.sh", "#!/bin/bash\r\n#SBATCH --time=12:00:00 -J '$(touch a)'\r\ntouch b\r\n")
    assert yaml.safe_load(user("import", "job.sh").stdout) == {
        "name": "$(touch a)",
        "resources": {"time": "12h"},
        "strict": False,
        "command": "touch b",
    }
    assert [path.name for path in user.project.iterdir()] == ["job.sh"]


def test_the_manuals_example_is_what_import_prints(user):
    page = (Path(__file__).parents[3] / "docs" / "sbatch.md").read_text(encoding="utf-8")
    script, job_file = re.findall(r"```(?:bash|yaml)\n(.*?)```", page.partition("<table>")[2], re.DOTALL)
    assert user("import", user.write("job.sh", script)).stdout == job_file


def test_a_job_file_further_down_still_ships_the_folder_that_the_script_ran_in(user):
    user.write("jobs/old.sh", SLURM)
    user("import", "jobs/old.sh", "-o", "jobs/old.yaml")
    assert yaml.safe_load((user.project / "jobs/old.yaml").read_text())["code"] == ".."
    assert "exists already" in user("import", "jobs/old.sh", "-o", "jobs/old.sh", status=2).stderr


def test_an_objection_names_the_line_of_the_script(user):
    user.write("job.sh", "#!/bin/bash\n#SBATCH -N 1\n#SBATCH --gres=gpu:9\nhostname\n")
    assert "job.sh:3: resources.gpus_per_node" in user("render", "job.sh", "-c", "rwth", status=2).stderr


def test_what_does_not_carry_over_to_the_other_scheduler_is_named(user):
    user.write("job.sh", SLURM)
    shown = user("render", "job.sh", "--cluster", "lsf")
    assert '#BSUB -J "old[1-2]%1"\n' in shown.stdout
    for lost in ("qos: normal", "--mail-type=END", "$SLURM_ARRAY_TASK_ID"):
        assert lost in shown.stderr


@pytest.mark.cluster
@pytest.mark.parametrize(("script", "line"), [(SLURM, "word 11.8.0 2 shipped\n"), (LSF, "word 2 1 shipped\n")])
def test_a_script_of_either_kind_is_submitted_to_slurm_as_it_is(slurm_user, script, line):
    slurm_user.write("notes.txt", "shipped")
    slurm_user.write("jobs/old.sh", script)
    run = json.loads(slurm_user("submit", "jobs/old.sh", "--json", "--", "word").stdout)["id"]
    assert slurm_user.wait(run)["state"] == "completed"
    assert slurm_user.log(f"{run}/2") == line


@pytest.mark.cluster
def test_lsf_grants_an_imported_script_what_it_granted_the_original(user, cluster):
    lsf = cluster.add_lsf()
    script = '#BSUB -n 8 -R "span[ptile=4] rusage[mem=2GB]" -M 3GB -q gpu\n#BSUB -gpu "num=2:mode=shared"\necho hi\n'
    user.write("job.sh", script)
    original = lsf.run("bsub -o /dev/null", input=script).stdout.split("<")[1].split(">")[0]
    run = user.wait(json.loads(user("submit", "job.sh", "--cluster", lsf.profile, "--json").stdout)["id"])
    before, after = (lsf.granted(job) for job in (original, run["scheduler_id"]))
    for granted in (before, after):
        assert sorted(granted["slots"].values()) == [4, 4]
        assert [len(cards) for cards in granted["gpus"].values()] == [2, 2]
    assert (after["reserved_mib"], after["limit_mib"]) == (before["reserved_mib"], before["limit_mib"])
