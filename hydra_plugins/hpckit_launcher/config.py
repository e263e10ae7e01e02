"""The launcher's keys, and the job file's keys that they stand for."""

from dataclasses import dataclass, field
from typing import Any

from hydra.core.config_store import ConfigStore

_RESOURCES = ("nodes", "tasks_per_node", "gpus_per_node", "cpus_per_task", "cpus_per_gpu")
_OF_THE_QUEUE = ("partition", "account", "qos", "constraint")
_SBATCH_OPTIONS = ("comment", "exclude", "gres", "gpus_per_task", "mem_per_gpu")


@dataclass
class HpckitLauncherConf:
    _target_: str = "hydra_plugins.hpckit_launcher.launcher.HpckitLauncher"

    cluster: str | None = None
    job: str | None = None
    environment: dict[str, Any] = field(default_factory=dict)
    job_keys: dict[str, Any] = field(default_factory=dict)
    inside: str | None = None
    wait: bool = True

    # These mean what they mean to submitit's launcher.
    name: str = "${hydra.job.name}"
    timeout_min: int | None = None
    nodes: int | None = None
    tasks_per_node: int | None = None
    gpus_per_node: int | None = None
    cpus_per_task: int | None = None
    cpus_per_gpu: int | None = None
    mem_gb: float | None = None
    mem_per_cpu: str | None = None
    partition: str | None = None
    account: str | None = None
    qos: str | None = None
    constraint: str | None = None
    array_parallelism: int | None = None
    max_num_timeout: int | None = None
    signal_delay_s: int | None = None
    setup: list[str] | None = None
    comment: str | None = None
    exclude: str | None = None
    gres: str | None = None
    gpus_per_task: int | None = None
    mem_per_gpu: str | None = None
    additional_parameters: dict[str, Any] = field(default_factory=dict)

    def as_job(self) -> dict[str, Any]:
        per_cpu = self.mem_per_cpu
        resources = {name: getattr(self, name) for name in (*_RESOURCES, *_OF_THE_QUEUE)} | {
            "time": self.timeout_min and f"{self.timeout_min}m",
            "memory": self.mem_gb and f"{self.mem_gb:g}G",
            "memory_per_cpu": f"{per_cpu}M" if per_cpu and per_cpu.isdecimal() else per_cpu,
        }
        return _given(
            {
                "name": self.name,
                "resources": _given(resources),
                "environment": _given({"setup": self.setup}),
                "max_parallel": self.array_parallelism,
                "max_requeues": self.max_num_timeout,
                "stop_notice": f"{self.signal_delay_s}s" if self.signal_delay_s and self.max_num_timeout else None,
            }
        )

    def sbatch_options(self) -> dict[str, str | None]:
        """None stands for a flag."""
        named = _given({name: getattr(self, name) for name in _SBATCH_OPTIONS} | self.additional_parameters)
        return {
            name.replace("_", "-"): None if value is True else str(value)
            for name, value in named.items()
            if value is not False
        }


def _given(keys: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in keys.items() if value not in (None, {})}


ConfigStore.instance().store(group="hydra/launcher", name="hpckit", node=HpckitLauncherConf, provider="hpckit")
