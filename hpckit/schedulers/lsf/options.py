"""A profile's `lsf` section: how the site reads a request."""

from dataclasses import dataclass

from hpckit.config.profile import SchedulerOptions
from hpckit.config.schema import key
from hpckit.config.schema.fields import FLAG, choice


@dataclass(frozen=True)
class LsfOptions(SchedulerOptions):
    section = "lsf"

    memory_unit: str | None = key(
        choice("KB", "MB", "GB"), "The site's LSF_UNIT_FOR_LIMITS. Absent: each size names its unit."
    )
    memory_reserve: str = key(choice("host", "slot", "none"), "What rusage[mem=] counts for.", "host")
    memory_limit: str = key(choice("host", "slot", "job", "none"), "What -M counts for.", "host")
    gpus: str = key(choice("gpu", "rusage", "none"), "What asks for GPUs: -gpu, or rusage[ngpus_excl_p=].", "gpu")
    gpu_reserve: str | None = key(choice("host", "slot"), "What a bare num= counts for. Absent: as memory_reserve.")
    gpu_mode: str | None = key(choice("shared", "exclusive_process"), "The mode that -gpu has to name.")
    gpu_type: str = key(
        choice("name", "constraint", "partition"),
        "What picks the GPU model: gmodel=, select[], or the queue alone.",
        "name",
    )
    submit: str = key(choice("stdin", "file"), "Whether bsub takes the script as input or as an argument.", "stdin")
    legacy: bool = key(FLAG, "OpenLava, or an LSF before 10.1: only the old options are used.", False)

    @property
    def counts_gpus_per_slot(self) -> bool:
        """RESOURCE_RESERVE_PER_TASK holds for GPUs as it does for memory."""
        return (self.gpu_reserve or self.memory_reserve) == "slot"


OPTIONS = LsfOptions
