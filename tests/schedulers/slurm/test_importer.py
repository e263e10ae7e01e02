import re

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from hpckit.errors import InputError
from tests.importing.scripts import keys, rendered, requested, save

RESOURCES = {
    "--time=45:00": {"time": "45m"},
    "-t 10": {"time": "10m"},
    "--time 1-2": {"time": "1d2h"},
    "-t1-02:30": {"time": "1d2h30m"},
    "--time=00:90:01": {"time": "1h31m"},
    "-N2": {"nodes": 2},
    "--nodes=2-2 --tasks-per-node=3": {"nodes": 2, "tasks_per_node": 3},
    "--tasks=4": {"tasks_per_node": 4},
    "-n 4 -c 2 # it's four": {"tasks": 4, "cpus_per_task": 2},
    "--mem=8gb": {"memory": "8G"},
    "--mem\t4000": {"memory": "4000M"},
    "--mem-per-cpu=2048M": {"memory_per_cpu": "2G"},
    "--gres=gpu": {"gpus_per_node": 1},
    "--gres=gpu:volta": {"gpus_per_node": 1, "gpu_type": "volta"},
    "--gres=gpu:volta:2": {"gpus_per_node": 2, "gpu_type": "volta"},
    "--gpus-per-node=2": {"gpus_per_node": 2},
    "-N 1 -G volta:2": {"nodes": 1, "gpus": 2, "gpu_type": "volta"},
    "--part gpu --constrain='v100'": {"partition": "gpu", "constraint": "v100"},
    "-A 0123#note": {"account": "0123"},
    "-p cpu -p gpu,low": {"partition": "gpu,low"},
    "--exclusive -w node[1-2]": {"exclusive": True, "nodelist": "node[1-2]"},
}
KEPT = {
    "--time=0": ["--time=0"],
    "--mem=0": ["--mem=0"],
    "-N 1-2": ["--nodes=1-2"],
    "--exclusive=user": ["--exclusive=user"],
    "--gres=gpu:1,gpu:2": ["--gres=gpu:1,gpu:2"],
    "-n 8 --ntasks-per-node=4": ["--ntasks-per-node=4"],
    "-n 2 --gpus-per-task=1 --mem-per-gpu 1G": ["--gpus-per-task=1", "--mem-per-gpu=1G"],
    "-N 2 -G 3": ["--gpus=3"],
    "-G 4": ["--gpus=4"],
    "--gpus=8 --gpus-per-node=4": ["--gpus=8", "--gpus-per-node=4"],
    "-N 2 -n 1": ["--ntasks=1"],
    "--mail-type=END --mail-type FAIL,END": ["--mail-type=END,FAIL"],
    r"""--comment "a \"b\" #c" -O""": [r'--comment="a \"b\" #c"', "--overcommit"],
    "-J a/b": ["--job-name=a/b"],
    "--requeue --no-requeue --out %j.out": ["--requeue", "--no-requeue", "--output=%j.out"],
}
OTHERS = ["-a 0-20:5%2", "--array=[1-3]", "-a 1,4-6", "-J=a", "-n 3 --gpus=2", "-D /tmp"]


@pytest.mark.parametrize(("directive", "resources"), RESOURCES.items())
def test_resources_become_keys(tmp_path, directive, resources):
    imported = keys(save(tmp_path, directive))
    assert (imported["resources"], imported.get("directives")) == (resources, None)


@pytest.mark.parametrize(("directive", "kept"), KEPT.items())
def test_what_no_key_can_say_stays_a_directive(tmp_path, directive, kept):
    assert keys(save(tmp_path, directive))["directives"] == {"slurm": kept}


def test_a_gpu_count_does_not_displace_another_generic_resource(tmp_path):
    script = rendered(save(tmp_path, "--gres=lscratch:10", "--gpus-per-node=2"), "slurm")
    assert "--gres=lscratch:10\n" in script
    assert "--gpus-per-node=2\n" in script


@pytest.mark.parametrize("partitions", ["{}", "{gpu: {gpus_per_node: 4}}"])
@pytest.mark.parametrize("body", ["python train.py", "srun python train.py"])
@pytest.mark.parametrize(
    "options",
    [
        ["--gpus=4"],
        ["--ntasks=1", "--gpus=4"],
        ["--nodes=2", "--ntasks=2", "--gpus=4"],
        ["--ntasks=8", "--ntasks-per-node=4"],
        ["--gpus=8", "--gpus-per-node=4"],
        ["--nodes=2", "--gpus=3"],
    ],
)
def test_a_script_gains_no_count_of_nodes_tasks_or_gpus(tmp_path, partitions, body, options):
    (tmp_path / "site.yaml").write_text(f"scheduler: slurm\npartitions: {partitions}\n")
    text = rendered(save(tmp_path, *options, body=body), tmp_path / "site.yaml")
    found = re.findall(r"^#SBATCH (--(?:nodes|ntasks|gpus|gres).*)", text, re.MULTILINE)
    assert sorted(found) == sorted(options)


def test_a_model_may_be_a_number(tmp_path):
    assert "--gres=gpu:3090:1\n" in rendered(save(tmp_path, "--gres=gpu:3090:1"), "slurm")


def test_an_array_keeps_its_indices_and_throttle_however_high(tmp_path):
    assert "--array=0,5,10,4000-4002%2\n" in rendered(save(tmp_path, "-a 0-10:5,4000-4002%2"), "slurm")


def test_old_names_become_todays(tmp_path):
    kept = keys(save(tmp_path, "--workdir=/data --share"))["directives"]["slurm"]
    assert kept == ["--chdir=/data", "--oversubscribe"]


@pytest.mark.parametrize(
    ("directives", "warning"),
    [
        (["--image docker:x"], "job.sh:2: --image is kept"),
        (["--partiton=gpu"], "did you mean --partition?"),
        (["--account", "--time=5"], "job.sh:2: --account has no value, so sbatch takes --time=5 from line 3"),
        (["--mem=1.5G"], "it is taken as 1536M"),
        (["--wait"], "--wait is left out"),
    ],
)
def test_a_surprise_gets_a_warning(tmp_path, capsys, directives, warning):
    keys(save(tmp_path, *directives))
    assert warning in capsys.readouterr().err


@pytest.mark.parametrize(
    ("directive", "problem"),
    [
        ("--job-name=a b", "stray word b"),
        ("\u2013-time=5", "en dash"),
        ("--time\xa05", "no-break space"),
        ("-J 'open", "never closed"),
        ("--cpu=4", "could be --cpu-freq or --cpus-per-gpu or --cpus-per-task"),
        ("--time=soon", "not a time"),
        ("--array=$N", "no list"),
        ("--array=1-999999999", "no list"),
        ("--mem=1G --mem-per-cpu=1G", "together"),
        ("hetjob", "heterogeneous"),
        ("-t", "has no value"),
    ],
)
def test_what_sbatch_would_refuse_is_refused_with_its_line(tmp_path, directive, problem):
    with pytest.raises(InputError, match=rf"job\.sh:3: .*{problem}"):
        keys(save(tmp_path, "-N 1", directive))


def assert_same_request(cluster, tmp_path, headers):
    scripts = []
    for header in headers:
        path = save(tmp_path, "-J same", *header)
        scripts += [path.read_text(), rendered(path, "slurm")]
    jobs = requested(cluster, scripts)
    assert len(jobs) == len(scripts)
    for header, original, again in zip(headers, jobs[::2], jobs[1::2], strict=True):
        assert again == original, header
    return jobs


@pytest.mark.cluster
def test_slurm_sees_the_same_request_in_every_form(cluster, tmp_path):
    forms = [[form] for form in (*RESOURCES, *KEPT, *OTHERS) if form not in ("--time=0", "--time 1-2", "-t1-02:30")]
    jobs = assert_same_request(cluster, tmp_path, forms)
    assert [job for job in jobs if "NumCPUs" not in job] == []


def spellings(name, letter, values):
    forms = [f"--{name}={{}}", f"--{name} {{}}", f'--{name}="{{}}"', f"--{name}\t'{{}}' # note"]
    forms += [f"-{letter} {{}}", f"-{letter}{{}}#note"] if letter else []
    return st.builds(str.format, st.sampled_from(forms), values)


SMALL = st.integers(1, 4)
DIRECTIVE = st.one_of(
    spellings("time", "t", st.from_regex(r"(0-)?[1-3](:[0-9]{1,2}){0,2}", fullmatch=True)),
    spellings("nodes", "N", st.sampled_from(["1", "2", "1-2"])),
    spellings("ntasks", "n", SMALL),
    spellings("ntasks-per-node", "", SMALL),
    spellings("cpus-per-task", "c", SMALL),
    spellings("mem", "", st.from_regex(r"[1-9]([0-9]{2}[Mm]?|[gG][bB]?|[0-9]{5}K)", fullmatch=True)),
    spellings("gres", "", st.from_regex(r"gpu(:volta)?(:[0-3])?", fullmatch=True)),
    spellings("gpus", "G", SMALL),
    spellings("gpus-per-node", "", SMALL),
    spellings("array", "a", st.from_regex(r"[0-3](-[4-9](:[1-3])?)?(,1[0-9])?(%[1-3])?", fullmatch=True)),
    st.builds('--comment="{}"'.format, st.from_regex(r"""([a-c #'$=]|\\["\\]){1,6}z""", fullmatch=True)),
)


@pytest.mark.cluster
@settings(max_examples=15, phases=[Phase.generate])  # Shrinking would take minutes.
@given(st.lists(st.lists(DIRECTIVE, min_size=2, max_size=6), min_size=4, max_size=4))
def test_slurm_sees_the_same_request_in_any_mix_of_options(cluster, tmp_path, headers):
    assert_same_request(cluster, tmp_path, headers)
