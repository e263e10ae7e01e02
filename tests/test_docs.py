"""The manual's examples run, its links lead somewhere, and its tables are whole."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from omegaconf import OmegaConf

import hpckit
from hpckit import cli, plugin
from hpckit.config import job, profile, schema
from hpckit.config.schema import yaml_reader
from hydra_plugins.hpckit_launcher.config import HpckitLauncherConf

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def blocks(page, *languages):
    return re.findall(rf"^```(?:{'|'.join(languages)})\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def command_lines(text):
    for line in re.findall(r"^(?:\$ )?hpckit ([a-z].*)", text.replace("\\\n", " "), re.MULTILINE):
        words = shlex.split(line, comments=True)
        yield words[: next((n for n, word in enumerate(words) if word.startswith((">", "&&", "|"))), None)]


@pages
def test_every_yaml_example_is_a_valid_job_file_or_profile(page):
    for text in blocks(page, "yaml"):
        if "\nhydra:" in text:
            OmegaConf.merge(HpckitLauncherConf, OmegaConf.create(text).hydra.launcher)
            continue
        node, complaints = yaml_reader.parse(text, yaml_reader.Where(page.name)), []
        for kind in (job.JOB_FILE, profile.PROFILE):
            schema.read(kind, node, problems := schema.Problems())
            complaints.append(list(problems.found))
        assert [] in complaints, text


@pages
def test_every_command_in_an_example_is_understood(page):
    for name, *words in command_lines("".join(blocks(page, "sh", "console"))):
        if not hasattr(cli.command(name), "run_unparsed"):
            cli.parser_of(name).parse_intermixed_args(words[: words.index("--")] if "--" in words else words)


@pages
def test_every_link_leads_to_a_file_and_heading(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize(
    ("page", "names"),
    [
        (
            "job-file",
            [*job.JOB_FILE.fields, *schema.Section(job.Resources).fields, *schema.Section(job.Environment).fields],
        ),
        ("profiles", [*profile.PROFILE.fields, *schema.Section(profile.Partition).fields]),
        ("schedulers", plugin.__all__),
        ("commands", cli.NAMES),
        ("python", [*hpckit.__all__, *(name for name in vars(hpckit.Run) if not name.startswith("_"))]),
    ],
)
def test_the_reference_names_everything(page, names):
    text = (ROOT / f"docs/{page}.md").read_text()
    assert [name for name in names if not re.search(rf"`{name}\b", text)] == []


@pytest.mark.parametrize("page", ["architecture", "protocol"])
def test_the_source_files_that_a_page_names_exist(page):
    names = re.findall(r"`([\w/]+\.(?:py|sh))`", (ROOT / f"docs/{page}.md").read_text())
    files = [path.as_posix() for folder in ("hpckit", "tests") for path in (ROOT / folder).rglob("*.*")]
    assert names
    assert [name for name in names if not any(file.endswith(f"/{name}") for file in files)] == []


def test_the_pages_that_messages_and_profiles_name_exist():
    files = [path for suffix in ("py", "sh", "yaml") for path in (ROOT / "hpckit").rglob(f"*.{suffix}")]
    text = "".join(path.read_text() for path in [*files, *(ROOT / "clusters").glob("*.yaml")])
    names = set(re.findall(r"(?<!/)docs/[\w-]+\.md", text))
    assert names
    assert [name for name in names if not (ROOT / name).exists()] == []


def test_the_readmes_picture_loads_nothing_from_elsewhere():
    picture = (ROOT / "docs/session.svg").read_text(encoding="utf-8")
    assert re.findall(r'\w+://[^"]*', picture) == ["http://www.w3.org/2000/svg"]


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


def test_the_readmes_job_file_prints_what_the_readme_shows(tmp_path):
    (tmp_path / "train.yaml").write_text(blocks(PAGES[0], "yaml")[0])
    shown = [line for line in blocks(PAGES[0], "console")[0].splitlines() if not line.startswith(("$ ", "..."))]
    assert set(shown) <= set(hpckit.render(tmp_path / "train.yaml", cluster="rwth").splitlines())


@pytest.mark.slow
def test_getting_started_works_as_written(user):
    page = ROOT / "docs/getting-started.md"
    user.write("job.yaml", blocks(page, "yaml")[0])
    user.write("train.py", "import sys; open('model', 'w').write(sys.argv[2])")
    user.env["PATH"] = f"{Path(sys.executable).parent}:/usr/bin:/bin"
    for words in command_lines("".join(blocks(page, "console"))):
        user(*words)
    assert [path.read_text() for path in user.project.glob("hpckit-out/*/model")] == ["0.01"]


@pytest.mark.slow
@pytest.mark.parametrize(("status", "report", "state"), [(0, "results.json", "completed"), (3, "why.json", "failed")])
def test_the_script_for_automation_works_as_written(user, status, report, state):
    user.write("job.yaml", f"command: exit {status}")
    script = blocks(ROOT / "docs/automation.md", "sh")[0].replace("--cluster lab", "--cluster local")
    command = f'hpckit() {{ {shlex.quote(sys.executable)} -m hpckit "$@"; }}\n{script}'
    subprocess.run(["bash", "-c", command], cwd=user.project, env=os.environ | user.env, check=True)
    assert json.loads((user.project / "plan.json").read_text())["gpu_hours"] == 0
    assert [row["state"] for row in json.loads((user.project / report).read_text())] == [state]


@pytest.mark.slow
def test_the_python_example_works_as_written(tmp_path):
    (code,) = blocks(ROOT / "docs/python.md", "python")
    printed = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True, capture_output=True, text=True)
    assert len(list((tmp_path / printed.stdout.strip()).rglob("metrics.json"))) == 2
