import pytest

import hpckit
from hpckit.config import clusters
from hpckit.errors import InputError
from hpckit.importing import conversion
from tests.importing.scripts import keys, rendered, save


def bsub(folder, *directives, **parts):
    return save(folder, *directives, prefix="#BSUB", **parts)


@pytest.mark.parametrize(
    ("directive", "resources", "kept"),
    [
        ("-W 45:00", {"time": "1d21h"}, []),
        ("-W 90 # minutes", {"time": "1h30m"}, []),
        ("-n4 -R span[hosts=1]", {"nodes": 1, "cpus_per_task": 4}, []),
        ('-n 16 -R "span[ptile=8]"', {"nodes": 2, "tasks_per_node": 8}, []),
        ('-n 10 -R "span[ptile=4]"', {"tasks": 10}, ['-R "span[ptile=4]"']),
        ("-n 64", {"tasks": 64}, []),
        ("-n 2,4", None, ['-n "2,4"']),
        ("-nnodes 2", {"nodes": 2}, ["-nnodes 2"]),
        ("-q 'short long' -P p1 -x", {"partition": "short,long", "account": "p1", "exclusive": True}, []),
        ('-R "select[avx] rusage[mem=8GB:tmp=5]"', {"memory": "8G"}, ['-R "select[avx]"', '-R "rusage[tmp=5]"']),
        ('-R "rusage[mem=800MB/task]"', {"memory_per_cpu": "800M"}, []),
        ('-R "rusage[mem=2G]" -M 2GB', {"memory": "2G"}, []),
        ('-R "rusage[mem=2G]" -M 3GB', {"memory": "2G"}, ["-M 3GB"]),
        (
            '-gpu "num=2:gmodel=A100:mps=yes"',
            {"gpus_per_node": 2, "gpu_type": "A100"},
            ['-gpu "num=2:gmodel=A100:mps=yes"'],
        ),
        ('-gpu "num=2:mode=shared"', {"gpus_per_node": 2}, ['-gpu "mode=shared"']),
        ('-gpu "num=2:j_exclusive=yes"', {"gpus_per_node": 2}, []),
        ("-gpu -", {"gpus_per_node": 1}, ['-gpu "num=1"']),
        ('-gpu "num=1/task"', None, ['-gpu "num=1/task"']),
        ("-w 'done(\"a b\")' -B", None, ["-w 'done(\"a b\")'", "-B"]),
    ],
)
def test_resources_become_keys_and_the_rest_stays(tmp_path, directive, resources, kept):
    imported = keys(bsub(tmp_path, directive))
    assert imported.get("resources") == resources
    assert imported.get("directives", {}).get("lsf", []) == kept


@pytest.mark.parametrize(
    "directives",
    [
        ['-J "fit[1-5,9]%2"', "-n 64", "-W 45:00"],
        ["-n 16", '-R "span[ptile=8]"', '-gpu "num=2:mode=exclusive_process"'],
        ["-n 4", '-gpu "num=1:mode=shared"'],
        ["-n 10", '-R "span[ptile=4]"', "-M 4000", '-R "rusage[mem=4000]"'],
        ["-n 1", '-gpu "num=1"'],
        ["-n 4", '-R "span[hosts=1]"', '-gpu "num=2/host:mode=shared"'],
        ["-n 64", '-R "rusage[mem=2GB]"', "-M 2GB"],
        ["-nnodes 2", "-alloc_flags gpumps", "-P p1"],
    ],
)
def test_rendering_gives_the_same_options_back(tmp_path, directives):
    lines = rendered(bsub(tmp_path, *directives), "lsf").splitlines()
    options = [line.removeprefix("#BSUB ") for line in lines if line.startswith("#BSUB ")]
    assert sorted(text for text in options if text not in ("-J job",) and text[:2] != "-o") == sorted(directives)


@pytest.mark.parametrize("directives", [['-R "rusage[mem=2GB]"'], ["-M 2GB"], ['-gpu "num=1"']])
@pytest.mark.parametrize("scope", ["host", "slot"])
def test_a_script_that_is_submitted_as_it_is_gains_nothing(tmp_path, directives, scope):
    (tmp_path / "site.yaml").write_text(f"extends: lsf\nlsf: {{memory_reserve: {scope}, memory_limit: {scope}}}\n")
    lines = hpckit.render(bsub(tmp_path, "-n 4", *directives), cluster=tmp_path / "site.yaml").splitlines()
    options = {line.removeprefix("#BSUB ") for line in lines if line.startswith("#BSUB ")}
    assert options == {"-J job", "-o job-%J.out", "-n 4", *directives}


def test_slots_on_one_host_are_ranks_where_the_body_starts_some(tmp_path):
    path = bsub(tmp_path, "-n 4 -R span[hosts=1]", body="mpirun ./solve")
    assert keys(path)["resources"] == {"nodes": 1, "tasks_per_node": 4}


def test_a_bare_size_is_not_guessed(tmp_path, capsys):
    path = bsub(tmp_path, '-R "rusage[mem=4]"', "-M 4")
    assert "resources" not in keys(path)
    assert "job.sh:2: only the site knows the unit of 4" in capsys.readouterr().err
    (tmp_path / "site.yaml").write_text("extends: lsf\nlsf: {memory_unit: GB, memory_reserve: slot}\n")
    assert conversion.convert(path, clusters.load(tmp_path / "site.yaml")).get("memory_per_cpu") == "4G"


def test_a_directive_counts_after_a_command_but_not_in_a_here_document(tmp_path):
    writes = "cat >next.sh <<EOF\n#BSUB -q other\nEOF\n"
    imported = keys(bsub(tmp_path, "-W 5", body=f"date\n#BSUB -q late\n{writes}", shebang=""))
    assert (imported["resources"]["partition"], imported["command"]) == ("late", f"date\n{writes}")


@pytest.mark.parametrize(
    ("directives", "warning"),
    [
        (["-N me@example.org"], "job.sh:2: me@example.org belongs to no option"),
        (["-q a", "-q b"], "job.sh:2: -q a gives way to line 3"),
        (["-W 1:30:00"], "is taken as 1h30m"),
        (["-n 4", "-R rusage[mem=2GB]"], "2G is taken to be for each host"),
        (["-M 2GB"], "job.sh:2: as a key, this size is both a reservation and a limit"),
        (["-Is"], "-Is is left out"),
        (["-cwd /tmp/%J"], "only LSF can work out"),
    ],
)
def test_a_surprise_gets_a_warning(tmp_path, capsys, directives, warning):
    keys(bsub(tmp_path, *directives))
    assert warning in capsys.readouterr().err


@pytest.mark.parametrize(
    "directive", ["-W 2h", "-J 'a[1-$N]'", '-R "open', "\u2013n 4", "-R \u201cspan[hosts=1]\u201d"]
)
def test_what_bsub_would_refuse_is_refused_with_its_line(tmp_path, directive):
    with pytest.raises(InputError, match=r"job\.sh:2: "):
        keys(bsub(tmp_path, directive))
