"""The master's routes. Each is named as in Determined's API, so that its reply can be held against the real types."""

import secrets
import time
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from testcluster.determined import config
from testcluster.determined.config import ApiError, Json
from testcluster.determined.task import AGENT, Task

PASSWORD = "Stand-in-1"
POOLS = {"gtx": "NVIDIA GeForce RTX 3090", "ada": "NVIDIA GeForce RTX 4090"}
SLOTS = 4  # On each pool's one agent.
_BATCH = 1000

ROUTES = {
    "POST auth/login": "Login",
    "POST auth/logout": "Logout",
    "GET me": "GetMe",
    "GET workspaces": "GetWorkspaces",
    "GET resource-pools": "GetResourcePools",
    "GET agents": "GetAgents",
    "POST (command|shell)s": "Launch{}",
    "GET (command|shell)s": "Get{}s",
    "GET (command|shell)s/([^/]+)": "Get{}",
    "POST (command|shell)s/([^/]+)/kill": "Kill{}",
    "GET tasks": "GetTasks",
    "GET tasks/([^/]+)": "GetTask",
    "GET tasks/([^/]+)/logs": "TaskLogs",
    r"GET allocations/([^/]+)\.1": "GetAllocation",
}
_POOL_FIELDS = {
    **dict.fromkeys(("auxContainerCapacity", "auxContainerCapacityPerAgent", "auxContainersRunning", "maxAgents"), 0),
    **dict.fromkeys(("maxAgentStartingPeriod", "maxIdleAgentPeriod", "minAgents", "slotsUsed"), 0),
    **dict.fromkeys(("agentDockerImage", "agentDockerNetwork", "agentDockerRuntime", "containerStartupScript"), ""),
    **dict.fromkeys(("description", "imageId", "instanceType", "location", "masterCertName", "masterUrl"), ""),
    **dict.fromkeys(("agentFluentImage", "clusterName", "startupScript"), ""),
    **dict.fromkeys(("defaultAuxPool", "defaultComputePool", "preemptible"), False),
    "details": {},
    "resourceManagerMetadata": {},
    "numAgents": 1,
    "slotsAvailable": SLOTS,
    "schedulerFittingPolicy": "FITTING_POLICY_BEST",
    "schedulerType": "SCHEDULER_TYPE_PRIORITY",
    "slotType": "TYPE_CUDA",
    "type": "RESOURCE_POOL_TYPE_STATIC",
}


class Api:
    def __init__(self, folder: Path, storage: Path) -> None:
        self.folder, self.storage = folder, storage
        self.tasks: dict[str, Task] = {}
        self.tokens: dict[str, str] = {}  # Each with its user. Clear it, and all logins have expired.
        self.page_size = 0  # If set, no page is longer.
        self.holding = False  # While set, new tasks stay queued.
        self.has_allocations = True  # Masters before 0.26 lack that route.

    def issue_token(self, user: str) -> str:
        self.tokens[token := secrets.token_hex()] = user
        return token

    def forget_finished(self) -> None:
        """As a day's wait does, or a restart. Logs and allocations stay."""
        for task in self.tasks.values():
            task.listed &= task.state != "TERMINATED"

    def answer(self, name: str, user: str, groups: tuple[str, ...], query: Json, body: Json) -> Json | Iterator[Json]:
        """`name` is a value of `ROUTES`, and `groups` are what its pattern matched."""
        match name, groups:
            case "Login", _:
                if body.get("password") != PASSWORD and not body.get("isHashed"):
                    raise ApiError(401, "invalid credentials")
                return {"token": self.issue_token(body["username"]), "user": _user(body["username"])}
            case "Logout", _:
                self.tokens = {token: owner for token, owner in self.tokens.items() if owner != user}
                return {}
            case "GetMe", _:
                return {"user": _user(user)}
            case "GetWorkspaces", _:
                return {"workspaces": [], "pagination": {}}
            case "GetResourcePools", _:
                return {"resourcePools": [{"name": name, **_POOL_FIELDS} for name in POOLS]}
            case "GetAgents", _:
                return self._page("agents", [self._agent(number, pool) for number, pool in enumerate(POOLS)], query)
            case "Launch{}", (kind,):
                return self._launch(kind, user, body)
            case "Get{}s", (kind,):
                listed = [task for task in list(self.tasks.values()) if task.kind == kind and task.listed]
                own = [task.summary() for task in listed if query.get("users") in (None, task.user)]
                return self._page(f"{kind}s", own, query)
            case "Get{}", (kind, task):
                return {kind: self._task(task, kind).summary(), "config": self.tasks[task].config}
            case "Kill{}", (kind, task):
                self._task(task, kind).kill()
                return {kind: self.tasks[task].summary()}
            case "GetTasks", _:
                return {"allocationIdToSummary": {}}
            case "GetTask", (task,):
                found = self._task(task)
                fields = {"taskId": task, "taskType": f"TASK_TYPE_{found.kind.upper()}", "startTime": found.started}
                end = {"endTime": found.ended} if found.ended else {}
                return {"task": {**fields, **end, "allocations": [found.allocation(whole=False)]}}
            case "GetAllocation", (task,) if self.has_allocations:
                return {"allocation": self._task(task).allocation(whole=True)}
            case "TaskLogs", (task,):
                return _logs(self._task(task), query)
        raise ApiError(501, "Not Implemented")

    def _task(self, task: str, listed_as: str = "") -> Task:
        found = self.tasks.get(task)
        if not found or (listed_as and not (found.listed and found.kind == listed_as)):
            raise ApiError(404, f"{listed_as or 'task'} '{task}' not found")
        return found

    def _launch(self, kind: str, user: str, body: Json) -> Json:
        filled = config.check(body, list(POOLS), needs_entrypoint=kind == "command")
        task = Task(kind, user, filled, body.get("files", []), self.folder)
        self.tasks[task.id] = task
        too_many = filled["resources"]["slots"] > SLOTS
        reply = {
            kind: task.summary(),
            "config": filled,
            "warnings": ["LAUNCH_WARNING_CURRENT_SLOTS_EXCEEDED"] * too_many,
        }
        if not (self.holding or too_many):
            task.start(self.storage)
        return reply

    def _agent(self, number: int, pool: str) -> Json:
        running = [task for task in list(self.tasks.values()) if task.state == "RUNNING"]
        asked = [(task.id, task.config["resources"]) for task in running]
        holders = [task for task, each in asked if each["resource_pool"] == pool for _ in range(each["slots"])]
        slots = {}
        for slot in range(SLOTS):
            device = {"id": slot, "brand": POOLS[pool], "type": "TYPE_CUDA", "uuid": f"GPU-{pool}-{slot}"}
            container = {"id": holders[slot], "state": "STATE_RUNNING"} if slot < len(holders) else None
            slots[str(slot)] = {"id": str(slot), "device": device, "enabled": True, "container": container}
        found = {"id": f"{AGENT[:-1]}{number + 1}", "slots": slots, "resourcePools": [pool], "enabled": True}
        return found | {"slotStats": {"brandStats": {}, "typeStats": {}}}

    def _page(self, name: str, items: list[Json], query: Json) -> Json:
        offset, limit = int(query.get("offset", 0)), int(query.get("limit", 0)) or len(items)
        if offset > len(items):
            raise ApiError(400, "offset out of bounds")
        page = sorted(items, key=lambda item: item["id"])[offset : offset + min(limit, self.page_size or limit)]
        return {name: page, "pagination": {"startIndex": offset, "endIndex": offset + len(page), "total": len(items)}}


def _user(name: str) -> Json:
    return {"id": 1, "username": name, "active": True, "admin": False}


def _logs(task: Task, query: Json) -> Iterator[Json]:
    def moment(text: str) -> datetime:
        return datetime.fromisoformat(text.removesuffix("Z"))

    def chosen(lines: list[Json]) -> list[Json]:
        lines = [line for line in lines if query.get("stdtypes") in (None, line["stdtype"])]
        lines = [line for line in lines if query.get("searchText", "") in line["log"]]
        if after := query.get("timestampAfter"):
            lines = [line for line in lines if moment(line["timestamp"]) > moment(after)]
        if before := query.get("timestampBefore"):
            lines = [line for line in lines if moment(line["timestamp"]) <= moment(before)]
        return lines

    def following() -> Iterator[Json]:
        sent = 0
        while (over := task.state == "TERMINATED", new := task.logs[sent:])[1] or not over:
            sent += len(new)
            yield from chosen(new)
            time.sleep(0.05)

    limit = int(query.get("limit", 0))
    if query.get("follow") == "true":
        return following()
    if query.get("orderBy") == "ORDER_BY_DESC":  # Batches go on from a rising id, so only the first is right.
        return iter(chosen(task.logs)[::-1][: min(limit or _BATCH, _BATCH)])
    return iter(chosen(task.logs)[: limit or None])
