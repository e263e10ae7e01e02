"""A profile's `lsf` section: how the site reads a request."""

from dataclasses import dataclass

from hpckit.config.kinds import FLAG, choice
from hpckit.config.schema import key


@dataclass(frozen=True)
class LsfOptions:
    memory_unit: str | None = key(
        choice("KB", "MB", "GB"), "The site's LSF_UNIT_FOR_LIMITS. Absent: each size names its unit."
    )
    memory_reserve: str = key(choice("host", "slot", "none"), "What rusage[mem=] counts for.", "host")
    memory_limit: str = key(choice("host", "slot", "job", "none"), "What -M counts for.", "host")
    gpus: str = key(choice("gpu", "rusage", "none"), "What asks for GPUs: -gpu, or rusage[ngpus_excl_p=].", "gpu")
    gpu_mode: str | None = key(choice("shared", "exclusive_process"), "The mode that -gpu has to name.")
    gpu_type: str = key(
        choice("name", "constraint", "partition"),
        "What picks the GPU model: gmodel=, select[], or the queue alone.",
        "name",
    )
    submit: str = key(choice("stdin", "file"), "Whether bsub takes the script as input or as an argument.", "stdin")
    legacy: bool = key(FLAG, "OpenLava, or an LSF before 10.1: only the old options are used.", False)
