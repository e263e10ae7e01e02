"""What runs on the cluster, whatever the scheduler."""

from hpckit.shell import Program, SchedulerFile

LOGIN = Program("runtime/calls.sh", "runtime/login.sh")
RUN_FILES = ("transfer/listing.sh", "runtime/files/staging.sh", "runtime/files/inputs.sh", "runtime/files/copies.sh")
RELAY = Program("runtime/prelude.sh", "runtime/processes.sh", "runtime/signal_relay.sh")
NO_STEPS = Program("runtime/no_steps.sh")
SUPERVISOR = Program(
    "runtime/prelude.sh",
    "runtime/supervisor/early_signals.sh",
    "runtime/exports.sh",
    "runtime/calls.sh",
    "runtime/processes.sh",
    *RUN_FILES,
    "runtime/amd_gpus.sh",
    "runtime/supervisor/capture.sh",
    "runtime/supervisor/sampling.sh",
    "runtime/supervisor/local_disk.sh",
    "runtime/supervisor/verdicts.sh",
    "runtime/supervisor/clock.sh",
    "runtime/supervisor/needs.sh",
    "runtime/supervisor/losses.sh",
    "runtime/supervisor/point.sh",
    "runtime/supervisor/quick_points.sh",
    "runtime/supervisor/folder.sh",
    "runtime/streams.sh",
    "runtime/supervisor/signals.sh",
    "runtime/supervisor/loose_ends.sh",
    "runtime/supervisor/script_files.sh",
    "runtime/supervisor/shares.sh",
    "runtime/supervisor/lane.sh",
    "runtime/supervisor/pool.sh",
    "runtime/supervisor/holder.sh",
    "runtime/supervisor/inside.sh",
    "runtime/supervisor/webhook.sh",
    "runtime/supervisor/hooks.sh",
    SchedulerFile("job.sh"),
    "runtime/supervisor/attempt.sh",
    "runtime/supervisor/supervise.sh",
)
