"""Google's discovery documents, as the stand-in's routes and as the schema of every request and reply."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote

Json = dict[str, Any]

_TYPES: dict[str, Any] = {
    "string": str,
    "boolean": bool,
    "integer": int,
    "number": (int, float),
    "array": list,
    "object": dict,
    "any": object,
}


class Method:
    def __init__(self, document: Json, spec: Json, template: str) -> None:
        self.id: str = spec["id"]
        self._document, self._spec = document, spec
        self._path = re.compile(re.sub(r"\{\+?(\w+)\}", r"(?P<\1>[^/]+)", template))

    def match(self, verb: str, path: str) -> dict[str, str] | None:
        found = self._path.fullmatch(path) if verb == self._spec["httpMethod"] else None
        return {name: unquote(value) for name, value in found.groupdict().items()} if found else None

    def request_faults(self, parameters: dict[str, str], body: Any) -> Iterator[str]:
        known = self._document["parameters"] | self._spec["parameters"]
        for name, value in parameters.items():
            if name not in known:
                yield f"{self.id}: no parameter {name}"
            elif known[name]["type"] == "string" and (name, value) != ("alt", "media"):
                yield from self._faults(value, known[name], f"{self.id}?{name}")
        if body is not None:
            yield from self._faults(body, self._spec.get("request", {"type": "string"}), self.id)

    def reply_faults(self, body: Json) -> Iterator[str]:
        return self._faults(body, self._spec["response"], f"the reply to {self.id}")

    def _faults(self, value: Any, schema: Json, where: str) -> Iterator[str]:
        schema = self._document["schemas"].get(schema.get("$ref"), schema)
        if "int64" in schema.get("format", "") and isinstance(value, int):
            return  # Google's own clients send a number where the document says string.
        if not isinstance(value, _TYPES[schema["type"]]):
            yield f"{where}: {value!r} is no {schema['type']}"
        elif isinstance(value, list):
            for item in value:
                yield from self._faults(item, schema["items"], where)
        elif isinstance(value, dict):
            for name, item in value.items():
                if inner := schema.get("properties", {}).get(name) or schema.get("additionalProperties"):
                    yield from self._faults(item, inner, f"{where}.{name}")
                else:
                    yield f"{where}: no field {name}"
        elif isinstance(value, str):
            pattern = r"-?\d+" if "int64" in schema.get("format", "") else schema.get("pattern", "(?s).*")
            if not re.fullmatch(pattern, value) or value not in schema.get("enum", [value]):
                yield f"{where}: {value!r} is not allowed"


@cache
def methods(folder: Path, ids: tuple[str, ...]) -> list[Method]:
    """The methods with these ids, from the documents in `folder`. An upload has a second path."""
    found = []
    documents = {api: json.loads((folder / f"{api}.v1.json").read_bytes()) for api in ("compute", "storage")}
    for api, resource, verb in (each.split(".") for each in ids):
        document = documents[api]
        spec = document["resources"][resource]["methods"][verb]
        path = f"/{document['servicePath']}{spec['path']}"
        paths = [path, f"/download{path}"] if spec.get("useMediaDownloadService") else [path]
        paths += [spec["mediaUpload"]["protocols"]["simple"]["path"]] if "mediaUpload" in spec else []
        found += [Method(document, spec, each) for each in paths]
    return found
