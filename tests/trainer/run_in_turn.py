"""Run several trainer commands in one process, since TensorFlow takes so long to start, and record each.

Runs in a stack's Python, once on each rank: `python -m tests.trainer.run_in_turn PLAN.json`.
"""

import contextlib
import importlib
import io
import json
import signal
import sys
from pathlib import Path
from unittest import mock

from trainer import batches
from trainer.ranks import join


def run(ranks, module, argv, warn=None):
    """`warn` is a signal's name, and the number of the batch at which the last rank alone receives it."""
    from trainer.loop import Training

    record = {"batches": 0}
    read_ahead = batches.read_ahead

    def counting(*arguments):
        for batch in read_ahead(*arguments):
            record["batches"] += 1
            if warn and record["batches"] == warn[1] and ranks.rank == ranks.size - 1:
                signal.raise_signal(getattr(signal, warn[0]))
            yield batch

    with (
        mock.patch.object(batches, "read_ahead", counting),
        mock.patch.object(Training, "run", autospec=True, side_effect=Training.run) as spy,
        contextlib.redirect_stdout(io.StringIO()) as output,
    ):
        record["status"] = importlib.import_module(module).main(argv)
    record["output"] = output.getvalue()
    if spy.called:
        model = spy.call_args.args[0].model
        record["weights"] = [number for array in model.get_weights() for number in array.ravel().tolist()]
        record["layers"] = [type(layer).__name__ for layer in model.layers]
        record["filters"] = [layer.filters for layer in model.layers if hasattr(layer, "filters")]
    return record


if __name__ == "__main__":
    plan, ranks = Path(sys.argv[1]), join()
    for name, command in json.loads(plan.read_text()).items():
        plan.with_name(f"{name}.{ranks.rank}.json").write_text(json.dumps(run(ranks, **command)))
        ranks.wait()
