import codecs
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

import hpckit
from hpckit.config.schema import yaml_reader
from tests.plans import directives, plan, refusal, step

CLEAN = "command: |\n  echo a\n  echo b\nresources:\n  cpus_per_task: 2\n  memory: 32G\n  time: 12h\n"


def test_unquoted_values_mean_what_was_typed():
    made = step(
        "command: x\nparams: {a: 3.10, b: no, c: 0123, d: 1e-3, e: 2024-01-05, on: 1_000}\nresources: {time: 12:00:00}"
    )
    assert made.params == {"a": "3.10", "b": "no", "c": "0123", "d": "1e-3", "e": "2024-01-05", "on": "1_000"}
    assert made.resources.time.seconds == 12 * 3600


@pytest.mark.parametrize(
    "data",
    [
        codecs.BOM_UTF8 + CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.encode("utf-16"),
        codecs.BOM_UTF16_BE + CLEAN.replace("\n", "\r\n").encode("utf-16-be"),
        CLEAN.replace("cpus_per_task", "cpus-per-task").replace("32G", "32 GiB").replace("12h", "12:00:00").encode(),
        f"---\n{CLEAN}...\n".encode(),
        f"version: 1\n{CLEAN}environment:\n".encode(),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_script(tmp_path, data):
    path = tmp_path / "job.yaml"
    path.write_text(CLEAN)
    expected = hpckit.render(path, cluster="slurm")
    path.write_bytes(data)
    assert hpckit.render(path, cluster="slurm") == expected


def test_all_of_a_files_errors_come_at_once_with_lines_and_fixes():
    text = """
        command: x
        resources:
          partiton: gpu
          mem: 4G
          memory: 32
          time: 45:00
          cpus_per_task: 2
          cpus-per-task: 4
        gpus: 1
        params: {path: /data}
    """
    assert refusal(text).split("\n") == [
        "job.yaml:3: resources.partiton: unknown key",
        "  did you mean partition?",
        "job.yaml:4: resources.mem: unknown key",
        "  did you mean memory?",
        'job.yaml:5: resources.memory: "32" has no unit',
        "  write 32M or 32G",
        'job.yaml:6: resources.time: "45:00" is 45m to Slurm and 1d21h to LSF',
        "  write 45m or 1d21h",
        "job.yaml:8: resources.cpus-per-task: already given at job.yaml:7",
        "  keep one of the two",
        "job.yaml:9: gpus: unknown key",
        "  did you mean resources.gpus?",
        "job.yaml:10: params.path: path is one of the shell's own variables",
        "  call it my_path",
    ]


@pytest.mark.parametrize(
    ("text", "line", "fragment"),
    [
        ("command: x\nresources:\n\ttime: 1h", 3, "tabs"),
        ("```yaml\ncommand: x\n```", 1, "delete the lines"),
        ("command: x\nname: %j.out", 2, "quote"),
        ("command: echo a: b", 1, "quote the whole value"),
        ('command: "echo\nname: x', 1, "close each quote"),
        ("command: x\nname:\u00a0y\nstrict: true", 2, "no-break space"),
        ("command: x\nparams: {tags: a,b}", 2, "comma"),
        ("command: x\nresources: {gpus:1}", 2, "space after"),
        ("command: !!python/object/apply:os.system [id]", 1, "tags"),
        ("command: x\n---\ncommand: y", 3, "second"),
        ("command: x\nversion: 2", 2, "upgrade"),
        ("command: x\ncluster: ../evil.yaml", 2, "never a path"),
        ("command: x\nresources: {partition: “gpu”}", 2, "quotation mark"),
        ('command: x\ndirectives: {slurm: ["--qos=a\u00a0b"]}', 2, "no-break space"),
        ('command: x\nname: "a\\n#SBATCH -x"', 2, "one line"),
        ('command: "a\\0"', 1, "NUL"),
        ("command: x\ninputs: {data: scenenet}", 2, "./scenenet"),
        ("command: x\ninputs: {../up: /data}", 2, "inside the job's folder"),
        ("command: x\nparams: {HOME: x}", 2, "own variables"),
        ("command: x\nsweep: {a: 1-5}", 2, "one value or several"),
        ("command: x\nsweep: {a: 0..999999999999}", 2, "more than"),
        ("command: x\nresources: {gpus: 1, gpus_per_node: 1}", 2, "together"),
    ],
)
def test_a_mistake_is_named_with_its_line(text, line, fragment):
    message = refusal(text)
    assert message.startswith(f"job.yaml:{line}: ")
    assert fragment in message


def test_anchors_and_merge_keys_work():
    text = "command: x\nsteps:\n  a: {resources: &big {gpus: 2, time: 1h}}\n  b: {resources: {<<: *big, gpus: 1}}"
    assert [(s.resources.gpus, str(s.resources.time)) for s in plan(text).steps] == [(2, "1h"), (1, "1h")]


@pytest.mark.parametrize(
    ("text", "fragment"),
    [
        ("a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60)), "values"),
        ("a: " + "[" * 100_000, "nest"),
        ("a: &a [*a]", "no &a"),
        ("#" * (yaml_reader.MAX_BYTES + 1), "larger"),
        ("command: x\nsweep: {" + ", ".join(f"a{n}: 0..999" for n in range(20)) + "}", "more than the 100,000"),
    ],
    ids=["aliases", "nesting", "recursion", "size", "grid"],
)
def test_an_absurd_file_is_refused_without_being_built(tmp_path, text, fragment):
    (tmp_path / "job.yaml").write_text(text)
    with pytest.raises(hpckit.InputError, match=fragment):
        hpckit.render(tmp_path / "job.yaml", cluster="slurm")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"command: x\nname: caf\xe9\n", "this is not UTF-8 text\n  save the file as UTF-8"),
        (codecs.BOM_UTF8 + b"command: x\n\xe9: y\n", "this is not UTF-8 text\n  save the file as UTF-8"),
        (b"command: x\nname: \x1b[1m\n", "U+001B (a control character) can't stand in YAML\n  delete it"),
        (b"command: x\n\0", "U+0000 (a control character) can't stand in YAML\n  delete it"),
    ],
)
def test_a_file_that_is_no_text_is_refused_with_its_line(tmp_path, data, message):
    (tmp_path / "job.yaml").write_bytes(data)
    with pytest.raises(hpckit.InputError) as refused:
        hpckit.render(tmp_path / "job.yaml")
    assert str(refused.value).endswith(f"job.yaml:2: {message}")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", ["", "x", 'echo "\x1b[1mGröße"\x0c\n' * 1000], ids=["empty", "short", "escapes"])
def test_a_script_is_read_whole_with_its_control_characters(tmp_path, encoding, text):
    (tmp_path / "job.sh").write_text(text, encoding=encoding)
    assert yaml_reader.read_text(tmp_path / "job.sh") == text


KEYS = st.sampled_from(["resources", "environment", "steps", "sweep", "code", "params", "inputs", "clusters", "needs"])
KEYS |= st.sampled_from(
    ["gpus", "nodes", "time", "array", "install", "modules", "notify", "slurm", "root", "name", "a"]
)
SCALARS = st.sampled_from([None, "", "1", "0", "1h", "a", "0..2", "./x", "false", " "]) | st.text(max_size=5)
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3))


@given(st.dictionaries(KEYS, VALUES, max_size=3))
def test_any_shape_of_job_is_rendered_or_refused(keys):
    with suppress(hpckit.InputError):
        assert hpckit.render({"command": "x", **keys}, cluster="slurm").startswith(("#!", "# ---- step"))


@given(st.text(":-[]{}&*!|>'\"%#, \n\tab1<?", max_size=30))
def test_any_text_is_read_or_refused(text):
    with suppress(hpckit.InputError):
        assert directives(f"command: x\nparams: {text}")
