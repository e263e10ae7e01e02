"""The request that creates a job's VM, worked out offline."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from hpckit import script, shell
from hpckit.backends.gce.layout import RUN_LABEL, Layout, vm_name
from hpckit.config.profile import Profile
from hpckit.errors import InputError
from hpckit.plan.steps import Plan, Step
from hpckit.schedulers import gce

_SHEBANG = "#!/bin/bash\n"
_GPU_SERIES = ("a2-", "a3-", "a4", "g2-", "g4-")


def render(plan: Plan, step: Step) -> str:
    """The request for the first zone, the two scripts that it carries, and the job's own."""
    layout, zone = Layout(plan.profile), next(iter(plan.profile.gce.zones))
    inputs(plan)
    body = instance(step, plan.profile, zone, "RUN", 1)
    scripts = {item["key"]: item["value"] for item in body["metadata"]["items"]}
    body["metadata"]["items"] = [{"key": key, "value": "(below)"} for key in scripts]
    parts = {
        f"POST {layout.compute}/{layout.project}/zones/{zone}/instances": json.dumps(body, indent=2) + "\n",
        **scripts,
        "the job": script.render(step, plan.profile),
    }
    return "\n".join(f"# ---- {title} ----\n{text}" for title, text in parts.items())


def inputs(plan: Plan) -> dict[str, str | Path]:
    """Each input's gs:// address, or its path on this machine."""
    found: dict[str, str | Path] = {}
    problems = []
    for name, source in plan.inputs.items():
        if source.startswith("run:"):
            run, _, path = source.removeprefix("run:").partition("/")
            source = f"{Layout(plan.profile).folder(run)}/outputs/{path}"
        if source.startswith("gs://"):
            found[name] = source.rstrip("/")
        elif source.startswith("local:"):
            found[name] = Path(source.removeprefix("local:"))
        else:
            problems.append(f"{plan.request.source}: inputs.{name}: a new VM has no {source}")
    if problems:
        fix = f"copy it to a bucket, and give its gs:// address under `clusters: {{{plan.profile.name}: ...}}`"
        raise InputError("\n".join(problems), fix)
    return found


def instance(step: Step, profile: Profile, zone: str, run: str, submission: int) -> dict[str, Any]:
    options, resources, layout = profile.gce, step.resources, Layout(profile)
    machine, name = gce.machine(resources, profile), vm_name(run, submission)
    home = f"{layout.folder(run)}/submissions/{submission}"
    addresses = {
        "vm": f"{layout.compute}/{layout.project}/zones/{zone}/instances/{name}",
        "agent": layout.object_url(f"{home}/agent.pyz") + "?alt=media",
        "settings": layout.object_url(f"{home}/settings.json") + "?alt=media",
    }
    assignments = "".join(f"{variable}={shell.quote(url)}\n" for variable, url in addresses.items())
    scripts = {
        "startup-script": _SHEBANG + assignments + shell.source("backends/gce/startup.sh"),
        "shutdown-script": _SHEBANG + shell.source("backends/gce/shutdown.sh"),
    }
    can_migrate = not (resources.total_gpus or resources.spot or machine.type.startswith(_GPU_SERIES))
    disk = {
        "sourceImage": image(profile),
        "diskSizeGb": str(disk_gb(profile)),
        "diskType": options.disk_type and f"zones/{zone}/diskTypes/{options.disk_type}",
    }
    interface = {
        "network": network(profile),
        "subnetwork": subnet(profile, zone),
        "accessConfigs": options.external_ip and [{"type": "ONE_TO_ONE_NAT"}],
    }
    gpus = {
        "acceleratorType": f"zones/{zone}/acceleratorTypes/{machine.accelerator}",
        "acceleratorCount": resources.total_gpus,
    }
    body = {
        "name": name,
        "description": f"hpckit job {step.title}",
        "labels": {RUN_LABEL: run, **layout.owner},
        "machineType": f"zones/{zone}/machineTypes/{machine.type}",
        "minCpuPlatform": options.min_cpu_platform,
        "guestAccelerators": machine.accelerator and [gpus],
        "scheduling": {
            "provisioningModel": "SPOT" if resources.spot else "STANDARD",
            "onHostMaintenance": "MIGRATE" if can_migrate else "TERMINATE",
            "automaticRestart": False,
            "maxRunDuration": {"seconds": str(gce.lifetime(step).seconds)},
            "instanceTerminationAction": "DELETE",
        },
        "disks": [{"boot": True, "autoDelete": True, "initializeParams": _given(disk)}],
        "networkInterfaces": [_given(interface)],
        "serviceAccounts": [
            {"email": options.service_account, "scopes": ["https://www.googleapis.com/auth/cloud-platform"]}
        ],
        "metadata": {"items": [{"key": key, "value": text} for key, text in scripts.items()]},
    }
    return _given(body)


def image(profile: Profile) -> str:
    options = profile.gce
    project, _, name = (options.image or options.image_family or "").rpartition("/")
    return f"projects/{project or options.project}/global/images/{'' if options.image else 'family/'}{name}"


def disk_gb(profile: Profile) -> int:
    return -(-profile.gce.disk_size.mib // 1024)


def network(profile: Profile) -> str | None:
    """None where the subnet implies it."""
    options = profile.gce
    name = options.network or (None if options.subnet else "default")
    return name if not name or "/" in name else f"projects/{options.project}/global/networks/{name}"


def subnet(profile: Profile, zone: str) -> str | None:
    name, region = profile.gce.subnet, zone.rpartition("-")[0]
    return name if not name or "/" in name else f"projects/{profile.gce.project}/regions/{region}/subnetworks/{name}"


def _given(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}
