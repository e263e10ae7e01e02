import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import hpckit
from hpckit.errors import InputError
from testcluster.lsf.options import embedded_options
from testcluster.lsf.request import read_request
from testcluster.lsf.site import Settings


def script(cluster="lsf", **keys):
    return hpckit.render({"name": "unet", "command": "true", **keys}, cluster=cluster)


def lines(cluster="lsf", **keys):
    return re.findall(r"^#BSUB (.*)", script(cluster, **keys), re.MULTILINE)


@pytest.fixture
def site(tmp_path):
    def write(partitions=None, **options):
        path = tmp_path / "site.yaml"
        path.write_text(yaml.safe_dump({"scheduler": "lsf", "lsf": options, "partitions": partitions or {}}))
        return path

    return write


def test_every_resource_has_its_option():
    resources = {
        "nodes": 2,
        "nodelist": ["n[1,3]", "m7"],
        "gpus_per_node": 2,
        "gpu_type": "TeslaV100",
        "tasks_per_node": 2,
        "cpus_per_task": 4,
        "memory": "32G",
        "time": "1d2h30s",
        "partition": "gpu,long",
        "account": "p01",
        "constraint": "avx2&ib",
        "exclusive": True,
    }
    notify = {"when": ["begin", "fail"], "email": "me@example.org"}
    assert lines(resources=resources, notify=notify, directives={"lsf": ["-G lab -Jd 'a b'"]}) == [
        "-J unet",
        "-P p01",
        '-q "gpu long"',
        "-W 26:01",
        "-n 16",
        '-m "n[1,3] m7"',
        '-R "select[avx2 && ib] rusage[mem=32GB] span[ptile=8]"',
        "-M 32GB",
        '-gpu "num=2:j_exclusive=yes:gmodel=TeslaV100"',
        "-x",
        "-B",
        "-Ne",
        "-u me@example.org",
        "-o unet-%J.out",
        "-G lab",
        '-Jd "a b"',
    ]


def test_a_time_is_hours_and_minutes():
    assert "-W 1:30" in lines(resources={"time": "01:30:00"})


def test_one_nodes_cores_stay_on_one_host():
    assert {"-n 8", '-R "span[hosts=1]"'} <= set(lines(resources={"cpus_per_task": 8}))


def test_tasks_that_fit_no_host_are_spread_in_whole_tasks(site):
    profile = site({"normal": {"cpus": 16}})
    assert {"-n 24", '-R "span[ptile=12]"'} <= set(lines(profile, resources={"tasks": 8, "cpus_per_task": 3}))


@pytest.mark.parametrize(
    ("options", "reserve", "limit"),
    [
        ({}, "8GB", "8GB"),
        ({"memory_reserve": "slot", "memory_limit": "job"}, "2GB", "16GB"),
        ({"memory_unit": "MB", "memory_limit": "slot"}, "8192", "2048"),
        ({"memory_unit": "GB"}, "8", "8"),
        ({"legacy": True}, "8192", "8388608"),
    ],
)
def test_memory_is_written_as_the_site_counts_it(site, options, reserve, limit):
    found = lines(site(**options), resources={"memory": "8G", "nodes": 2, "cpus_per_task": 4})
    assert {f'-R "rusage[mem={reserve}] span[ptile=4]"', f"-M {limit}"} <= set(found)


def test_an_old_site_gets_one_requirement_string_with_the_gpus_in_it(site):
    keys = {"resources": {"gpus": 2, "gpu_type": "kepler"}, "directives": {"lsf": ["-R order[mem]"]}}
    assert lines(site(legacy=True), **keys)[2:-1] == ['-R "select[kepler] rusage[ngpus_excl_p=2] order[mem]"']


def test_a_directive_displaces_the_option_that_it_repeats():
    found = lines(
        resources={"gpus": 1, "cpus_per_task": 2}, directives={"lsf": ["-gpu num=1/task", "-R span[ptile=1]"]}
    )
    assert found == ["-J unet", "-n 2", "-o unet-%J.out", '-gpu "num=1/task"', '-R "span[ptile=1]"']


def test_a_gpu_directive_without_a_count_adds_to_the_jobs_gpus():
    found = lines(resources={"gpus": 2, "gpu_type": "A100"}, directives={"lsf": ["-gpu mode=exclusive_process"]})
    assert [line for line in found if "-gpu" in line] == ['-gpu "num=2:gmodel=A100:mode=exclusive_process"']


def test_whole_nodes_by_directive_displace_the_slots_and_their_span():
    assert lines(resources={"cpus_per_task": 2}, directives={"lsf": ["-nnodes 4"]})[1:] == [
        "-o unet-%J.out",
        "-nnodes 4",
    ]


@pytest.mark.parametrize(("own", "warned"), [("-G lab", True), ("-n 8", False), ("-R span[ptile=4]", False)])
def test_tasks_kept_on_one_host_are_warned_of_unless_the_job_places_them_itself(capsys, own, warned):
    script(launcher="mpi", resources={"tasks": 8}, directives={"lsf": [own]})
    assert ("go on one host" in capsys.readouterr().err) == warned


def test_plain_tasks_may_scatter_unless_their_memory_would_change(site):
    assert lines(resources={"tasks": 64})[1:-1] == ["-n 64"]
    resources = {"tasks": 4, "memory_per_cpu": "1G"}
    assert '-R "rusage[mem=1GB]"' in lines(site(memory_reserve="slot", memory_limit="slot"), resources=resources)
    assert '-R "rusage[mem=4GB] span[hosts=1]"' in lines(resources=resources)


def test_dtu_picks_the_gpu_by_queue_and_counts_memory_per_core():
    found = lines("dtu", resources={"gpus": 1, "gpu_type": "a100", "cpus_per_task": 4, "memory": "32G"})
    wanted = {"-q gpua100", '-gpu "num=1:mode=exclusive_process"', '-R "rusage[mem=8GB] span[hosts=1]"', "-M 8GB"}
    assert wanted <= set(found)


def test_rwth_gets_zsh_and_a_bare_limit():
    text = script("rwth-lsf", resources={"memory": "12G"}, environment={"modules": ["cuda"]})
    assert text.startswith("#!/usr/bin/env zsh\n#BSUB -J unet\n#BSUB -n 1\n#BSUB -M 12288\n")
    assert "module load cuda/90" in text


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"launcher": "srun"}, "srun is Slurm's"),
        ({"resources": {"qos": "long"}}, "resources.qos"),
        ({"resources": {"constraint": 'a" -q "b'}}, "resources.constraint"),
        ({"array": "0-3"}, "indices start at 1"),
        ({"array": "1-999:2"}, "too long"),
        ({"directives": {"lsf": ["-J other"]}}, "`name`"),
        ({"directives": {"lsf": ["-Is"]}}, "keep bsub waiting"),
        ({"directives": {"lsf": ["-Jd two words"]}}, "words belongs to no option"),
        ({"command": "cat <<E\n#BSUB -x\nE"}, "holds a #BSUB line"),
    ],
)
def test_what_lsf_cannot_honour_is_refused_by_name(keys, cause):
    with pytest.raises(InputError, match=cause):
        script(**keys)


@given(
    name=st.text(st.characters(categories="LNPS", exclude_characters='/\\"'), min_size=1, max_size=100),
    value=st.lists(st.sampled_from(["\n", " ", "#BSUB -x", "'", '"', "$A"])).map("".join),
)
def test_no_name_or_value_becomes_a_directive(name, value):
    text = script(name=name, params={"a": value}, sweep={"n": "1..3"}, environment={"variables": {"B": value}})
    options = embedded_options(text, Settings())
    assert set(options) == {"-J", "-n", "-o"}
    assert read_request(options, "", Settings()).indices == [1, 2, 3]


@pytest.mark.parametrize("launcher", ["mpi", "torchrun"])
def test_a_script_for_several_hosts_passes_shellcheck(launcher):
    text = script(launcher=launcher, resources={"nodes": 2, "gpus_per_node": 2}, sweep={"lr": [0.1, 0.2]})
    shellcheck = Path(sys.executable).with_name("shellcheck")
    checked = subprocess.run([shellcheck, "-"], input=text, capture_output=True, text=True)
    assert (checked.returncode, checked.stdout) == (0, "")
