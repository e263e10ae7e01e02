"""Compute Engine: what one VM can't do."""

import re
from collections.abc import Iterator, Mapping
from typing import ClassVar

from hpckit.backends.gce import machines
from hpckit.backends.gce.options import GceOptions
from hpckit.config.profile import Profile
from hpckit.config.units import Duration
from hpckit.plan.steps import ONLY_STEP, Problem, Step
from hpckit.schedulers.base import Dialect

_ALLOWANCE = 3600  # Seconds for booting, fetching inputs and uploading outputs.
_LONGEST_RUN = 120 * 86400
_MOST_TAGS, _LARGEST_DISK_GB = 64, 65536
_ONLY_SPOT = ("a3-highgpu-1g", "a3-highgpu-2g", "a3-highgpu-4g")
# NVIDIA's open kernel modules need Turing or later. That these images have them rests on one report, about a P100.
_BEFORE_TURING = ("p4", "p100", "v100")
_OPEN_DRIVER = re.compile(r"deeplearning-platform-release/.*-nvidia-580\b.*")
_NO_DRIVER = ("debian-cloud/", "ubuntu-os-cloud/")


class Gce(Dialect):
    unsupported_keys: ClassVar[Mapping[str, str]] = {
        **{
            f"resources.{key}": "a VM is made for the job, with no scheduler in between"
            for key in ("nodelist", "partition", "account", "qos", "constraint")
        },
        **dict.fromkeys(("sweep", "array"), "a run is one job on one VM"),
        "environment.modules": "a VM has no modules; its image and environment.install take their place",
        "environment.secrets": "others in the project could read them, in the VM's metadata or the bucket",
        "max_requeues": "nothing is left to queue the job again once its VM is gone; `hpckit resume` does that",
        "notify.when": "Compute Engine sends no mail, but takes a notify.webhook",
    }
    enforces_time = False

    def problems(self, step: Step, profile: Profile) -> Iterator[Problem]:
        yield from super().problems(step, profile)
        resources, options = step.resources, GceOptions.for_step(profile, step)
        if step.name != ONLY_STEP:
            yield Problem("command", f"{profile.name} can't honour `steps`: a run is one job on one VM", "join them")
        if (resources.nodes or 1) > 1:
            fix = f"add `clusters: {{{profile.name}: {{resources: {{nodes: 1}}}}}}`"
            yield Problem("resources.nodes", f"{profile.name} runs a job on one VM", fix)
        if not resources.time:
            yield Problem("resources.time", "is missing, and a VM is never made without a limit", "set it: 12h, say")
        elif lifetime(step).seconds > _LONGEST_RUN:
            yield Problem("resources.time", "with keep_alive, comes to more than a VM's 120 days", "shorten it")
        if not options.boot_image:
            fix = "set it or resources.image here, or gce.image_family in the profile"
            yield Problem("resources.image_family", f"is missing, and {profile.name} names no image for this job", fix)
        if resources.disk_size and options.disk_gb > _LARGEST_DISK_GB:
            yield Problem("resources.disk_size", f"{resources.disk_size} is more than a disk's 64T", "ask for less")
        if (tags := len(options.network_tags)) > _MOST_TAGS:
            yield Problem(
                "network_tags", f"a VM takes {_MOST_TAGS}, and with the profile's these are {tags}", "use fewer"
            )
        try:
            chosen = machines.choose(resources, profile)
        except machines.MisfitError as misfit:
            yield Problem(misfit.key, misfit.problem, misfit.fix)
            return
        if chosen.type in _ONLY_SPOT and not resources.spot:
            problem = f"Google offers fewer than eight h100 ({chosen.type}) only as Spot"
            yield Problem("resources.spot", problem, "set it to true, or ask for 8 GPUs")
        model, image = chosen.accelerator.removeprefix("nvidia-tesla-"), options.boot_image
        if resources.total_gpus and options.check_driver and image.startswith(_NO_DRIVER):
            problem = f"{image} has no NVIDIA driver, and a job with GPUs then fails at its start"
            yield Problem("resources.gpus", problem, "choose another resources.image_family", warning=True)
        if model in _BEFORE_TURING and _OPEN_DRIVER.fullmatch(image):
            problem = f"the driver of {image} probably can't run a {model}, and the job then fails at its start"
            fix = "use t4 or l4, or an image with NVIDIA's proprietary driver"
            yield Problem("resources.gpu_type", problem, fix, warning=True)


def lifetime(step: Step) -> Duration:
    """After this long, Compute Engine deletes the VM whatever it is doing."""
    return Duration(sum(span.seconds for span in (step.resources.time, step.keep_alive) if span) + _ALLOWANCE)


DIALECT = Gce
