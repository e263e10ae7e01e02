"""Cloud Storage's JSON API, in memory. Each public method that takes a call is the API's of that name."""

from __future__ import annotations

import base64
import hashlib
import itertools
import json
import re
from typing import NamedTuple

from testcluster.gce.calls import Call, Media, RefusalError, now
from testcluster.gce.discovery import Json

_PAGE = 8  # More than a run's folder holds after one submission, and few enough for tests to need paging.


class Stored(NamedTuple):
    data: bytes
    facts: Json


class Storage:
    def __init__(self, *buckets: str) -> None:
        self.buckets: dict[str, dict[str, Stored]] = {name: {} for name in buckets}
        self._generations = itertools.count(1)

    def put(self, bucket: str, name: str, data: bytes) -> Json:
        if not 0 < len(name.encode()) <= 1024 or re.search("[\r\n]", name):
            raise RefusalError(400, "The specified object name is not valid.")
        facts = {
            "kind": "storage#object",
            "bucket": bucket,
            "name": name,
            "size": str(len(data)),
            "generation": str(next(self._generations)),
            "md5Hash": base64.b64encode(hashlib.md5(data).digest()).decode(),
            "updated": now(),
        }
        self._bucket(bucket)[name] = Stored(data, facts)
        return facts

    def buckets_get(self, call: Call) -> Json:
        self._bucket(call.parameters["bucket"])
        return {"kind": "storage#bucket", "name": call.parameters["bucket"], "location": "US"}

    def objects_insert(self, call: Call) -> Json:
        bucket, name, data = call.parameters["bucket"], call.parameters.get("name", ""), call.body
        if call.parameters["uploadType"] == "multipart":
            boundary = data.partition(b"\r\n")[0]
            facts, data = (part.partition(b"\r\n\r\n")[2][:-2] for part in data.split(boundary)[1:3])
            name = json.loads(facts)["name"]
        self._check_generation(bucket, name, call)
        return self.put(bucket, name, data)

    def objects_get(self, call: Call) -> Json | Media:
        data, facts = self._object(call.parameters["bucket"], call.parameters["object"])
        if call.parameters.get("generation", facts["generation"]) != facts["generation"]:
            raise RefusalError(404, f"No such object: {facts['bucket']}/{facts['name']}", "notFound")
        if call.parameters.get("alt") != "media":
            return facts
        if not (asked := re.fullmatch(r"bytes=(\d+)-(\d*)", call.headers.get("range", ""))):
            return Media(200, data)
        start, end = int(asked[1]), min(int(asked[2] or len(data)) + 1, len(data))
        if start >= len(data):
            raise RefusalError(416, "The requested range cannot be satisfied.", "requestedRangeNotSatisfiable")
        return Media(206, data[start:end], {"Content-Range": f"bytes {start}-{end - 1}/{len(data)}"})

    def objects_list(self, call: Call) -> Json:
        held, prefix = self._bucket(call.parameters["bucket"]), call.parameters.get("prefix", "")
        found: dict[str, Json | None] = {}
        for name in sorted(name for name in held if name.startswith(prefix)):
            top, slash, _ = name.removeprefix(prefix).partition(call.parameters.get("delimiter", "\0"))
            found[prefix + top + slash] = None if slash else held[name].facts
        # The token is a name, so that objects that come and go between two pages hide no other.
        rest = [name for name in found if name >= call.parameters.get("pageToken", "")]
        reply = {
            "kind": "storage#objects",
            "items": [found[name] for name in rest[:_PAGE] if found[name]],
            "prefixes": [name for name in rest[:_PAGE] if not found[name]],
            "nextPageToken": rest[_PAGE:] and rest[_PAGE],
        }
        return {name: value for name, value in reply.items() if value}

    def objects_delete(self, call: Call) -> Media:
        self._object(call.parameters["bucket"], call.parameters["object"])
        del self.buckets[call.parameters["bucket"]][call.parameters["object"]]
        return Media(204, b"")

    def objects_compose(self, call: Call) -> Json:
        bucket, name = call.parameters["destinationBucket"], call.parameters["destinationObject"]
        self._check_generation(bucket, name, call)
        parts = [self._object(bucket, source["name"]).data for source in call.body["sourceObjects"]]
        facts = self.put(bucket, name, b"".join(parts))
        del facts["md5Hash"]  # A composite object has none.
        return facts

    def objects_rewrite(self, call: Call) -> Json:
        """It takes two calls, as Google's may."""
        asked = call.parameters
        data = self._object(asked["sourceBucket"], asked["sourceObject"]).data
        reply = {"kind": "storage#rewriteResponse", "objectSize": str(len(data))}
        if "rewriteToken" not in asked:
            return reply | {"done": False, "totalBytesRewritten": "0", "rewriteToken": "rest"}
        facts = self.put(asked["destinationBucket"], asked["destinationObject"], data)
        return reply | {"done": True, "totalBytesRewritten": str(len(data)), "resource": facts}

    def _bucket(self, name: str) -> dict[str, Stored]:
        if name not in self.buckets:
            raise RefusalError(404, "The specified bucket does not exist.", "notFound")
        return self.buckets[name]

    def _object(self, bucket: str, name: str) -> Stored:
        if name not in self._bucket(bucket):
            raise RefusalError(404, f"No such object: {bucket}/{name}", "notFound")
        return self.buckets[bucket][name]

    def _check_generation(self, bucket: str, name: str, call: Call) -> None:
        held = self._bucket(bucket).get(name)
        generation = held.facts["generation"] if held else "0"
        if call.parameters.get("ifGenerationMatch", generation) != generation:
            raise RefusalError(412, "At least one of the pre-conditions you specified did not hold.", "conditionNotMet")
