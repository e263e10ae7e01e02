"""What a laptop needs to reach the cluster: an ssh_config, known_hosts and hpckit profiles."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from testcluster.sshd import Host


@dataclass(frozen=True)
class Client:
    folder: Path
    key: Path
    ports: Mapping[str, int] = field(default_factory=dict)  # Hosts to dial at another port: a link's.

    @property
    def ssh_config(self) -> Path:
        return self.folder / "ssh_config"

    @property
    def known_hosts(self) -> Path:
        return self.folder / "known_hosts"

    def profile(self, name: str) -> Path:
        return self.folder / "clusters" / f"{name}.yaml"

    def write(self, hosts: Iterable[Host], profiles: Mapping[str, Mapping[str, object]]) -> None:
        config, keys = [], []
        for host in hosts:
            port = self.ports.get(host.alias, host.port)
            keys.append(f"[127.0.0.1]:{port} {host.public_key}")
            config += [f"Host {host.alias}", "  HostName 127.0.0.1", f"  Port {port}", f"  User {host.user}"]
            config += [f"  ProxyJump {host.jump}"] if host.jump else []
        config += [
            "Host *",
            f"  IdentityFile {self.key}",
            "  IdentitiesOnly yes",
            f"  UserKnownHostsFile {self.known_hosts}",
            "  GlobalKnownHostsFile /dev/null",
            "  StrictHostKeyChecking yes",
            "  UpdateHostKeys no",
        ]
        _publish(self.known_hosts, keys)
        _publish(self.ssh_config, config)
        for name, profile in profiles.items():
            ssh = profile["ssh"]
            assert isinstance(ssh, Mapping)
            _publish(self.profile(name), _yaml({**profile, "ssh": {**ssh, "config_file": str(self.ssh_config)}}))


def _yaml(mapping: Mapping[str, object], indent: str = "") -> list[str]:
    lines = []
    for key, value in mapping.items():
        if isinstance(value, Mapping) and value:
            lines += [f"{indent}{key}:", *_yaml(value, indent + "  ")]
        else:
            lines.append(f"{indent}{key}: {json.dumps(value)}")
    return lines


def _publish(path: Path, lines: list[str]) -> None:
    """By rename, because a running command may be reading the file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".new")
    draft.write_text("\n".join([*lines, ""]))
    draft.replace(path)
