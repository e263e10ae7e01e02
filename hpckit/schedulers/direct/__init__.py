"""No scheduler at all: a detached runner on one machine starts the jobs."""

from hpckit.registry import Entry

ENTRY = Entry("direct", parts=("gpus", "rules"))
