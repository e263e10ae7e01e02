"""Random histories of a project on the `local` cluster. HISTORIES=200 gives the long version, and SEED another draw.

Each attempt appends a unique mark to some files, and notes in a journal, which lies outside the work folder, what it
wrote and what it read. After each command, every mark must still be in its own job's folder and in no other, unless a
purge took it or `clean` had listed it. And each attempt must have read the code and the data that its run was given.
"""

import os
import random
import re
import shutil
import tempfile
import time
from collections import Counter
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from hypothesis import Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import hpckit
from hpckit import backends
from hpckit.config import clusters
from hpckit.runs.cleaning import Cleanup
from hpckit.runs.freeing import CodeCleanup

HISTORIES = int(os.environ.get("HISTORIES", "5"))
COUNTS = Counter()  # Of all histories.

COMMAND = """
mark=mark:$HPCKIT_RUN_ID:${n-shared}:$HPCKIT_ATTEMPT:$RANDOM$RANDOM
data=$(head -qn 1 data/? 2>/dev/null | xargs || :)
echo "read $HPCKIT_RUN_ID $(cat lib/version),$(cat stale 2>/dev/null),$data" >>"$journal"
for path in $paths; do
  case $path in
    data/a) [ -e data/a ] && [ -z "${n-}" ] || continue; sed -i "\\$a $mark:$path" data/a ;;
    data/cache) path=data/cache${n-}; [ -e data ] || continue; echo "$mark:$path" >>"$path" ;;
    *) mkdir -p "$(dirname "$path")"; echo "$mark:$path" >>"$path" ;;
  esac
  echo "wrote $mark:$path" >>"$journal"
done
[ "$fails" != "$HPCKIT_ATTEMPT" ]
"""
PATHS = st.sets(st.sampled_from(["model.pt", "base.pt", "results/r", "data/a", "data/cache", "new/x"]), min_size=2)
PICK = st.integers(0, 9)


@dataclass
class Model:
    """What one run should have."""

    run: hpckit.Run
    code: str
    data: str  # Empty without that input.
    paths: set
    swept: bool
    sources: set  # The runs whose marks it may have copied.
    marks: set = field(default_factory=set)


def marks_in(folder):
    """For each mark, the files that hold it. Links don't count."""
    found = {}
    for path in Path(folder).rglob("*"):
        if path.is_file() and not path.is_symlink():
            for mark in re.findall(rb"^mark:\S+", path.read_bytes(), re.MULTILINE):
                found.setdefault(mark.decode(), set()).add(path.relative_to(folder).as_posix())
    return found


class History(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.top = Path(tempfile.mkdtemp(dir=os.environ["HOME"]))
        self.project, self.work, self.journal = self.top / "project", self.top / "work", self.top / "journal"
        self.profile = self.top / "desk.yaml"
        self.profile.write_text(f"extends: local\nworkdir: {self.work}\n")
        self.runs, self.edits, self.may_refuse = [], 0, False
        for name in ("lib/version", "stale", "ckpt.pt", "model.pt", "results/r", "data/a", "data/b"):
            self.edit(name, remove=False)

    def teardown(self):
        backends.connect(clusters.load(str(self.profile))).close()
        shutil.rmtree(self.top)

    @initialize(paths=PATHS, swept=st.booleans())
    def begin(self, paths, swept):
        self.submit(paths, swept, with_data=True, source=None, fails=True)

    @rule(
        name=st.sampled_from(["lib/version", "stale", "ckpt.pt", "model.pt", "data/a", "data/b"]), remove=st.booleans()
    )
    def edit(self, name, remove):
        self.edits += 1
        path = self.project / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if remove and name not in ("lib/version", "data/a"):
            path.unlink(missing_ok=True)
        else:
            path.write_text(f"v{self.edits:03}\n")

    @rule(paths=PATHS, swept=st.booleans(), with_data=st.booleans(), source=st.none() | PICK, fails=st.booleans())
    def submit(self, paths, swept, with_data, source, fails):
        job = {
            "command": COMMAND,
            "params": {"journal": self.journal, "paths": " ".join(sorted({"ckpt.pt", *paths})), "fails": int(fails)},
            "code": {"root": self.project, "exclude": ["data"]},
            "inputs": {"data": f"local:{self.project}/data"} if with_data else {},
        }
        if swept:
            job |= {"sweep": {"n": "0..1"}, "outputs": ["{results,new}/"]}
        sources = set()
        if source is not None and self.runs:
            other = self.pick(source)
            job["inputs"]["base.pt"] = f"run:{other.run.id}/{'points/main/1/' * other.swept}ckpt.pt"
            sources = {other.run.id, *other.sources}
        if run := self.attempt("sweep" if swept else "submit", lambda: hpckit.submit(job, cluster=self.profile)):
            self.runs.append(Model(run, self.code(), self.data() if with_data else "", paths, swept, sources))
            self.finish(self.runs[-1])

    @precondition(lambda self: self.runs)
    @rule(pick=PICK, fresh_code=st.booleans(), new_data=st.booleans())
    def resume(self, pick, fresh_code, new_data):
        model = self.pick(pick)
        changes = {"inputs.data": f"local:{self.project}/data"} if new_data else {}
        if self.attempt("resume", lambda: model.run.resume(from_step="main", fresh_code=fresh_code, set=changes)):
            model.code = self.code() if fresh_code else model.code
            model.data = self.data() if new_data else model.data
            self.finish(model)

    @precondition(lambda self: self.runs)
    @rule(pick=PICK, fresh_code=st.booleans())
    def rerun(self, pick, fresh_code):
        old = self.pick(pick)
        if run := self.attempt("rerun", lambda: old.run.rerun(fresh_code=fresh_code)):
            code = self.code() if fresh_code else old.code
            self.runs.append(Model(run, code, old.data and self.data(), old.paths, old.swept, old.sources))
            self.finish(self.runs[-1])

    @rule(share=st.integers(1, 9), thoroughness=st.sampled_from([0.3, 1]), draw=PICK)
    def purge(self, share, thoroughness, draw):
        """The oldest files go. A purge that is still under way has taken only some of them."""
        files = [path for path in self.work.rglob("*") if path.is_symlink() or path.is_file()]
        files.sort(key=lambda path: (path.lstat().st_mtime_ns, path.name))
        before, chance = marks_in(self.work / "runs"), random.Random(draw)
        for path in files[: len(files) * share // 10]:
            if chance.random() < thoroughness:
                path.unlink()
        for model in self.runs:
            model.marks -= before.keys() - marks_in(model.run.dir).keys()
        self.may_refuse = True
        COUNTS["purge"] += 1

    @precondition(lambda self: self.runs)
    @rule(pick=PICK, everything=st.booleans())
    def fetch(self, pick, everything):
        model = self.pick(pick)
        to = self.top / "fetched" / model.run.id
        self.attempt("fetch", lambda: model.run.fetch(*["*"] * everything, to=to))
        if everything or not model.swept:
            assert model.marks <= marks_in(to).keys()

    @precondition(lambda self: self.runs)
    @rule(pick=PICK)
    def clean(self, pick):
        model = self.pick(pick)
        fetched, there = marks_in(self.top / "fetched" / model.run.id), marks_in(model.run.dir)
        with closing(Cleanup(clusters.load(str(self.profile)), [model.run.id])) as cleanup:
            listed = {name for item in cleanup.look() for name in item.unfetched}
            cleanup.free()
        assert not Path(model.run.dir).exists()
        for mark in model.marks - fetched.keys():
            assert listed & {name.removeprefix("shared/") for name in there[mark]}, f"{mark} went unseen"
        self.runs.remove(model)
        self.may_refuse = True  # It may have been another run's source.
        COUNTS["clean"] += 1

    @precondition(lambda self: self.runs)
    @rule()
    def clean_code(self):
        with closing(CodeCleanup(clusters.load(str(self.profile)))) as cleanup:
            cleanup.look()
            COUNTS["code freed"] += len(cleanup.free())

    @invariant()
    def every_mark_is_where_it_was_written(self):
        assert not marks_in(self.project)
        assert not marks_in(self.work / "inputs")
        for model in self.runs:
            found = marks_in(model.run.dir)
            assert model.marks <= found.keys()
            for mark, names in found.items():
                _, run, point, *_, path = mark.split(":")
                if run != model.run.id:
                    assert run in model.sources
                    assert all(name.rpartition("/")[2].startswith("base.pt") for name in names)
                else:
                    home = "shared/" if point == "shared" or path.startswith("data/") else f"points/main/{point}/"
                    assert all(name.startswith(home) for name in names), (mark, names)
            COUNTS["marks checked"] += len(model.marks)

    def attempt(self, name, command):
        try:
            result = command()
        except hpckit.HpckitError:
            if not self.may_refuse:
                raise
            name, result = "refused", None
        COUNTS[name] += 1
        return result

    def finish(self, model):
        self.journal.touch()
        model.run.wait(timeout=300)
        lines = [line.split(" ", 1) for line in self.journal.read_text().splitlines()]
        self.journal.unlink()
        model.marks |= {rest for word, rest in lines if word == "wrote"}
        expected = f"{model.run.id} {model.code},{model.data}"
        assert [rest for word, rest in lines if word == "read"] == [expected] * len(model.run.jobs)
        for job in model.run.jobs:
            assert job.state == "completed" or (job.state, job.attempt) == ("failed", 1)
        # A point tidies its folder just after its verdict.
        while list(Path(model.run.dir).glob("steps/*/*.copies")):
            time.sleep(0.05)

    def pick(self, number):
        return self.runs[-1 - number % len(self.runs)]

    def code(self):
        paths = (self.project / "lib/version", self.project / "stale")
        return ",".join(path.read_text().strip() if path.exists() else "" for path in paths)

    def data(self):
        return " ".join(path.read_text().strip() for path in sorted(self.project.glob("data/?")))


@pytest.mark.slow
@pytest.mark.timeout(max(600, 120 * HISTORIES))
def test_no_history_loses_a_byte_that_a_job_wrote():
    chosen = settings(max_examples=HISTORIES, stateful_step_count=16, phases=[Phase.generate], derandomize=False)
    run_state_machine_as_test(seed(int(os.environ.get("SEED", "1")))(History), settings=chosen)
    print(dict(COUNTS))
    assert COUNTS["marks checked"]
