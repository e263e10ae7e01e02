"""What the master checks of a launch request. The client checks nothing, so these keys follow the master's code."""

import re
from typing import Any

Json = dict[str, Any]
CONTEXT = "/run/determined/workdir"

_MOUNT = {"host_path": str, "container_path": str, "read_only": bool, "propagation": str}
_PORT = {"proxy_port": int, "proxy_tcp": bool, "unauthenticated": bool}
_CONFIG = {
    "description": str,
    "entrypoint": [str],
    "work_dir": str,
    "debug": bool,
    "bind_mounts": [_MOUNT],
    "resources": {"slots": int, "resource_pool": str, "shm_size": (int, str), "priority": int, "weight": (int, float)},
    "environment": {"image": str, "environment_variables": [str], "proxy_ports": [_PORT], "force_pull_image": bool},
}
_FILE = {"path": str, "type": int, "content": str, "mode": int, "mtime": (int, str), "uid": int, "gid": int}


class ApiError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def check(body: Json, pools: list[str], *, needs_entrypoint: bool) -> Json:
    """The config with its defaults filled in."""
    _check_shape(body, {"config": _CONFIG, "files": [_FILE], "workspaceId": int}, "request")
    config: Json = {"description": "", "bind_mounts": [], "environment": {}, **body.get("config", {})}
    config["resources"] = {"slots": 1, "resource_pool": pools[0], **config.get("resources", {})}
    if (pool := config["resources"]["resource_pool"]) not in pools:
        raise ApiError(400, f"cannot find resource pool: {pool}")
    if needs_entrypoint and not config.get("entrypoint"):
        raise ApiError(400, "invalid command config: entrypoint must be non-empty")
    if config.get("work_dir") and body.get("files"):
        raise ApiError(400, "cannot set work_dir and context directory at the same time")
    if not all(mount.get("host_path", "").startswith("/") for mount in config["bind_mounts"]):
        raise ApiError(400, "invalid command config: host_path must be an absolute path")
    variables = config["environment"].get("environment_variables", [])
    if not all(re.match(r"\w+=", variable) for variable in variables):
        raise ApiError(400, "invalid command config: environment variables must be NAME=VALUE")
    config["environment"] |= {"environment_variables": dict.fromkeys(("cpu", "cuda", "rocm"), variables)}
    return config


def _check_shape(value: Any, shape: Any, name: str) -> None:
    if not isinstance(value, type(shape) if isinstance(shape, dict | list) else shape):
        raise ApiError(400, f"unable to decode the merged config: json: cannot unmarshal {value!r} into {name}")
    if isinstance(shape, list):
        for item in value:
            _check_shape(item, shape[0], name)
    elif isinstance(value, dict):
        for key, item in value.items():
            if key not in shape:
                raise ApiError(400, f'unable to decode the merged config: json: unknown field "{key}"')
            _check_shape(item, shape[key], key)
