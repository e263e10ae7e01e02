"""What the supervisor has to know where a job is shared: by a sweep's points, or by the runs in an allocation."""

from hpckit.backends.base import SubmitRequest
from hpckit.config.units import Duration
from hpckit.plan import allocations
from hpckit.plan.steps import Step
from hpckit.records import IDLE_LABEL


def settings(step: Step, request: SubmitRequest) -> dict[str, str | int]:
    point, nodes = step.as_point, step.resources.nodes or 1
    share = point.demand.resources
    own_time = step.point_time or (step.resources.time if request.allocation else None)
    idle = int(request.record.labels.get(IDLE_LABEL, 0))
    held = allocations.capacity(step.demand.resources)
    return {
        "gpus": point.node_gpus,
        "nodes": nodes,
        "on_one_node": (share.nodes or share.total_tasks) == 1,
        "at_once": step.points_at_once,
        "lanes_per_node": -(-step.points_at_once // nodes),
        "share_nodes": share.nodes or 1,
        "share_tasks": share.total_tasks,
        "share_node_tasks": share.node_tasks,
        "share_task_cpus": str(share.cpus_per_task or ""),
        "own_seconds": own_time.seconds if own_time else 0,
        "limits_each_point": bool(step.point_time),
        "allocation": request.allocation.id if request.allocation else "",
        "is_element": step.is_array,
        "lends_terminal": request.lends_terminal,
        "idle_seconds": idle,
        "idle_text": str(Duration(idle)),
        "held_cpus": held.cpus,
        "held_mib": held.memory_mib,
    }
