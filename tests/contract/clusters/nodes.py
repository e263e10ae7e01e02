"""Machines without a scheduler: real sshd hosts, each with a stand-in for nvidia-smi."""

import shutil
import uuid
from functools import partial
from pathlib import Path

from tests.contract.clusters import LIVE, SHELL, Kind, Site

IDLE = {
    "name": "Tesla V100-SXM2-16GB",
    "memory.used": "0",
    "memory.total": "16160",
    "utilization.gpu": "0",
    "display_active": "Disabled",
    "compute_mode": "Default",
    "mig.mode.current": "[N/A]",
}
NO_DRIVER = (
    "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver. "
    "Make sure that the latest NVIDIA driver is installed and running.\n\n"
)


class Driver:
    """What one machine's nvidia-smi says. `folder` belongs on its PATH."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        shutil.copyfile(Path(__file__).with_name("nvidia-smi.sh"), folder / "nvidia-smi")
        (folder / "nvidia-smi").chmod(0o755)
        self.uuids = [f"GPU-{uuid.uuid4()}" for _ in range(8)]
        self.show()

    def show(self, *cards, apps=(), broken="", knows_mig=True):
        """A card is a dict of what differs from an idle one, or the line of text that stands in its place."""
        fields = [field for field in ("index", "uuid", *IDLE) if knows_mig or field != "mig.mode.current"]
        lines = [", ".join(fields)]
        for index, card in enumerate(cards):
            if not isinstance(card, str):
                values = {"index": str(index), "uuid": self.uuids[index], **IDLE, **card}
                card = ", ".join(values[field] for field in fields)
            lines.append(card)
        self._write("apps", "".join(f"{self.uuids[index]}\n" for index in apps))
        self._write("cards", "\n".join([*lines, ""]))
        self._write("broken", broken) if broken else (self.folder / "broken").unlink(missing_ok=True)

    def _write(self, name, text):
        (self.folder / "draft").write_text(text)
        (self.folder / "draft").replace(self.folder / name)


def add_node(cluster, alias=None, **settings):
    driver = Driver(cluster.add_folder() / "driver")
    return cluster.add_host(alias, path=[driver.folder], **settings), driver


def start(request):
    cluster = request.getfixturevalue("cluster")
    nodes = []
    for host, driver in (add_node(cluster), add_node(cluster)):
        driver.show({}, {}, {}, {})
        nodes.append(host.alias)
    profile = cluster.add_profile(nodes[0], "jump", scheduler="direct", nodes=nodes)
    yield Site(profile, partial(cluster.run, host=nodes[0]))


# Requeues are slow, and the same as on this machine.
SITES = [Kind("nodes", start, SHELL | LIVE | {"sweeps", "steps", "modules", "gpus", "mpi"})]
