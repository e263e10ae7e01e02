"""Runs hpckit on a test cluster of its own, and draws the terminal session as an SVG file for the README."""

import fcntl
import os
import pty
import shlex
import shutil
import struct
import subprocess
import sys
import tempfile
import termios
from collections.abc import Iterator
from contextlib import suppress
from io import StringIO
from pathlib import Path

from rich.console import Console
from rich.terminal_theme import MONOKAI
from rich.text import Text

from testcluster.cluster import TestCluster
from testcluster.errors import ClusterError
from testcluster.slurm import PARTITIONS

ROOT = Path(__file__).resolve().parent.parent
COLUMNS = 110
JOB = """\
command: python train.py --lr "$lr" --epochs 10
params: {lr: 0.2}
resources: {gpus: 1, memory: 4G, time: 10m}
environment: {modules: [cuda], venv: ~/venvs/ml}
"""
SESSION = (
    "cat train.yaml",
    "hpckit submit train.yaml --follow",
    "hpckit submit train.yaml --name small --memory 50M",
    "hpckit submit train.yaml --name sweep --set 'sweep.lr=[0.01, 0.1, 0.5]'",
    "hpckit wait sweep && hpckit results sweep --sort accuracy --descending",
    "hpckit status",
    "hpckit why small",
)
# rich's own template loads a web font.
TEMPLATE = """\
<svg viewBox="0 0 {width} {height}" xmlns="http://www.w3.org/2000/svg">
<style>
.{unique_id}-matrix {{ font: {char_height}px Menlo, Consolas, "DejaVu Sans Mono", monospace; }}
{styles}
</style>
<defs>{lines}</defs>
{chrome}
<g transform="translate({terminal_x}, {terminal_y})">{backgrounds}<g class="{unique_id}-matrix">{matrix}</g></g>
</svg>
"""


def on_terminal(command: str, folder: Path, variables: dict[str, str]) -> tuple[int, str]:
    """A command's exit status, and what it printed to a terminal."""
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 50, COLUMNS, 0, 0))
    argv = ["bash", "-c", f'hpckit() {{ {shlex.quote(sys.executable)} -m hpckit "$@"; }}; {command}']
    printed = b""
    with subprocess.Popen(argv, cwd=folder, env=variables, stdin=terminal, stdout=terminal, stderr=terminal) as child:
        os.close(terminal)
        with suppress(OSError):  # Linux reports a terminal's end as EIO.
            while chunk := os.read(screen, 65536):
                printed += chunk
    os.close(screen)
    return child.returncode, printed.decode().replace("\r\n", "\n")


def record(home: Path) -> Iterator[Text]:
    project = home / "digits"
    project.mkdir()
    shutil.copy(ROOT / "examples/digits/train.py", project)
    (project / "train.yaml").write_text(JOB)
    with TestCluster.start(home.parent / "cluster") as cluster:
        variables = {
            "HOME": str(home),
            "PATH": os.environ["PATH"],
            "PYTHONPATH": str(ROOT),
            "LANG": "C.UTF-8",
            "TERM": "xterm-256color",
            "HPCKIT_CLUSTER": "lab",
            "HPCKIT_CLUSTER_PATH": str(cluster.add_profile("lab", partitions=PARTITIONS).parent),
        }
        for command in SESSION:
            status, printed = on_terminal(command, project, variables)
            if status:
                raise ClusterError(f"`{command}` exited with {status}:\n{printed}")
            if str(home.parent) in printed:
                raise ClusterError(f"`{command}` printed a path of this machine:\n{printed}")
            yield Text.assemble("" if command == SESSION[0] else "\n", ("$ ", "green"), (command, "bold"))
            yield Text.from_ansi(printed.rstrip("\n"))


def main(target: Path) -> None:
    console = Console(record=True, width=COLUMNS, file=StringIO())
    with tempfile.TemporaryDirectory(prefix="hpckit-picture-") as name:
        folder = Path(name)
        folder.chmod(0o755)  # Started by root, the cluster's jobs run as another user.
        (folder / "laptop").mkdir()
        for text in record(folder / "laptop"):
            console.print(text)
    svg = console.export_svg(title="", theme=MONOKAI, code_format=TEMPLATE, unique_id="t")
    target.write_text(svg, encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
