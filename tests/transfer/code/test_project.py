import subprocess

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from hpckit.transfer.code.project import Project
from hpckit.transfer.listing import FILE, FOLDER
from tests.transfer.trees import write


def git(root, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    return subprocess.check_output(["git", *identity, *arguments], cwd=root, text=True)


def shipped(root, **rules):
    return {name for name, entry in Project(root, **rules).files.items() if entry.kind != FOLDER}


def project(tmp_path, *names, ignore=None):
    root = write(tmp_path / "project", dict.fromkeys(names, "x"))
    return write(root, {".gitignore": ignore}) if ignore else root


_STEP = st.sampled_from(["a", "b", "ab", "*", "**", "a*", "*b", "?", "[a-b]", "[!a]*", "*.y", "\\a", "a ", "*a*"])
_RULE = st.builds(
    lambda start, steps, end: start + "/".join(steps) + end,
    st.sampled_from(["", "", "!", "/", "!/", "#"]),
    st.lists(_STEP, min_size=1, max_size=3),
    st.sampled_from(["", "", "/"]),
)


@settings(max_examples=60, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(_RULE, max_size=4), st.lists(_RULE, max_size=2))
def test_ignore_rules_mean_what_they_mean_to_git(tmp_path, outer, inner):
    root = tmp_path / "project"
    if not root.exists():
        project(tmp_path, "ab", "c.y", "a/ab", "a/a/b", "a/a/c.y", "a/b/a/b", "b/a", "b/b/ab")
        git(root, "init", "-q")
    write(root, {".gitignore": "\n".join(outer), "a/.gitignore": "\r\n".join(inner) + "\r\n"})
    assert shipped(root) == set(git(root, "ls-files", "--others", "--exclude-standard").splitlines())


def test_negations_work_without_git_installed(tmp_path, monkeypatch):
    root = project(tmp_path, "conf/a.yml", "conf/b.yml", ignore="conf/*\n!conf/a.yml")
    monkeypatch.setenv("PATH", "")
    assert shipped(root) == {".gitignore", "conf/a.yml"}


def test_untracked_work_and_tracked_but_ignored_files_are_shipped(tmp_path):
    root = project(tmp_path, "util.py", "data/small.csv", "data/big.csv", ignore="data/")
    git(root, "init", "-q")
    git(root, "add", "-f", "data/small.csv")
    git(root, "commit", "-qm", "first")
    assert shipped(root) == {".gitignore", "util.py", "data/small.csv"}
    assert Project(root).repository.commit == git(root, "rev-parse", "HEAD").strip()


def test_rules_from_above_and_outside_the_folder_count(tmp_path):
    root = project(tmp_path, "src/a.py", "src/a.log", "src/a.swp", "src/notes", ignore="/src/*.log")
    git(root, "init", "-q")
    write(tmp_path, {"gitconfig": f"[core]\nexcludesFile={tmp_path}/mine", "mine": "*.swp"})
    write(root, {".git/info/exclude": "notes"})
    assert shipped(root / "src") == {"a.py"}


def test_a_home_folder_that_ignores_everything_does_not_empty_a_project(tmp_path):
    root = project(tmp_path, "work/a.py", ignore="*")
    git(root, "init", "-q")
    assert shipped(root / "work") == {"a.py"}


def test_a_nested_repository_is_shipped_by_its_own_rules(tmp_path):
    root = project(tmp_path, "dep/a.c", "dep/a.o", ignore="*.c")
    git(write(root / "dep", {".gitignore": "*.o"}), "init", "-q")
    assert shipped(root) == {".gitignore", "dep/.gitignore", "dep/a.c"}


def test_environments_secrets_and_outputs_stay_behind_unless_named(tmp_path):
    left = [
        "env/pyvenv.cfg",
        "env/x.csv",
        "mamba/conda-meta/h",
        "a/__pycache__/x",
        "hpckit-out/1/x",
        ".env.local",
    ]
    root = project(tmp_path, *left, ".env", ".env.example", "data/x.csv", "data/x.bin", "data/.env", ignore="data")
    base = {".gitignore", ".env.example"}
    assert shipped(root) == base
    assert shipped(root, include=["/.env", "*.csv"]) == base | {".env", "data/x.csv"}
    assert shipped(root, include=["./data"], exclude=["*.bin"]) == base | {"data/x.csv"}
    assert shipped(root, include=["hpckit-out/1/x"]) == base | {"hpckit-out/1/x"}


def test_an_include_that_brings_nothing_is_named(tmp_path, capsys):
    root = project(tmp_path, "data/x.csv", ignore="data")
    shipped(root, include=["./data", "data/**", "*.csv", "!*.bin", "nope.csv"])
    assert [line.split()[-1] for line in capsys.readouterr().err.splitlines()] == ["nope.csv"]


@pytest.mark.parametrize(
    ("target", "arrives"),
    [("lib", "lib"), ("{root}/lib", "lib"), ("/scratch/data", "/scratch/data"), ("..", "..")],
)
def test_links_that_can_work_on_the_cluster_stay_links(tmp_path, target, arrives):
    root = project(tmp_path, "lib/a.py")
    (root / "link").symlink_to(target.format(root=root))
    assert Project(root).files["link"].link == arrives


def test_a_relative_link_out_of_the_project_brings_its_target(tmp_path):
    root = project(tmp_path)
    common = write(tmp_path / "common", {"a.py": "x", ".env": "secret"})
    (root / "common").symlink_to("../common")
    (common / "back").symlink_to("../project")
    assert shipped(root) == {"common/a.py", "common/back"}
    assert Project(root).files["common/a.py"].kind == FILE


def test_an_annexed_file_brings_its_contents_and_a_link_that_would_be_dead_is_named(tmp_path, capsys):
    root = project(tmp_path, ".git/annex/objects/Xk/SHA256E-s1/SHA256E-s1", "big/data", "a", ignore="big")
    links = {"here.h5": ".git/annex/objects/Xk/SHA256E-s1/SHA256E-s1", "away.h5": ".git/annex/objects/Zz/K/K"}
    for name, target in (links | {"data": "big/data", "alias": "a", "latest": "not/yet"}).items():
        (root / name).symlink_to(target)
    assert Project(root).files["here.h5"].kind == FILE
    assert capsys.readouterr().err.splitlines()[1:-1] == ["  away.h5", "  data"]


def test_what_differs_from_the_commit_is_named_and_no_program_of_the_repository_runs(tmp_path):
    def git(folder, *words):
        identity = ["-c", "user.name=a", "-c", "user.email=a@example.org"]
        subprocess.run(["git", "-C", folder, *identity, *words], check=True, capture_output=True)

    top, root = tmp_path / "top", tmp_path / "top/my [app]"
    for name in ("same", "edited", "gone", "left/out", "sub/same", "sub/edited", "../outside"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("one")
    (root / ".gitignore").write_text("*.log\n*.cfg\n")
    (root / ".gitattributes").write_text("* filter=x\n")
    assert Project(root).uncommitted() is None
    for folder in (root / "sub", top):
        git(folder, "init"), git(folder, "add", "."), git(folder, "commit", "-m", "x")
    assert Project(root).uncommitted() == []
    git(top, "config", "filter.x.clean", f"touch {tmp_path}/ran; cat")
    git(top, "config", "filter.x.required", "true")
    for name in ("edited", "new", "a.log", "a.cfg", "left/out", "sub/edited", "sub/new", "../outside"):
        (root / name).write_text("two")
    (root / "same").touch()
    (root / "gone").unlink()
    project = Project(root, include=["a.cfg"], exclude=["left/"])
    assert project.uncommitted() == ["a.cfg", "edited", "gone", "new", "sub/edited", "sub/new"]
    assert not (tmp_path / "ran").exists()
