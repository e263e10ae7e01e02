"""One throw-away Compute Engine VM for each job, with the run's folder in a bucket."""

from hpckit.registry import Entry

ENTRY = Entry(
    "Compute Engine",
    parts=("backend", "options"),
    own_keys={
        "resources.machine_type": "only Compute Engine has machine types",
        "resources.spot": "only Compute Engine has Spot VMs",
        "keep_alive": "only Compute Engine has a VM to keep",
    },
)
