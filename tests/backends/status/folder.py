"""The real report.sh over a prepared work folder, read by the real parser."""

import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from hpckit import schedulers, shell
from hpckit.backends.status import report

SLURM = schedulers.dialect("slurm")


def reported(files, squeue="", asked=1100, now=1100, *, max_age=0):
    """Of the run `run`. A Path stands for a link to it. The clock shows `asked` until the scheduler has answered."""
    with TemporaryDirectory() as workdir:
        for name, content in files.items():
            path = Path(workdir, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, Path):
                path.symlink_to(content)
            elif content:
                path.write_text(f"{content}\n")
        script = f"""{report.LIBRARY.text()}
            set_workdir {shell.quote(workdir)}
            date() {{ if [[ -e $workdir/answered ]]; then echo {now}; else echo {asked}; fi; }}
            scheduler_query() {{ cat >"$workdir/answered" && printf '@squeue \\n%s\\n' {shell.quote(squeue)}; }}
            {report.request(["run"], max_age, SLURM.kill_messages)}"""
        done = subprocess.run(["bash", "-p", "-c", script], capture_output=True, text=True, check=True)
    assert done.stderr == ""
    return report.parse(done.stdout, SLURM.kill_messages)
