"""Measure the training loop's images per second, on both stacks, beside plain Keras `fit`.

    python -m benchmarks.training

Both sides train the same model on the same arrays in memory. On one rank they take turns inside one process;
on two ranks the stacks take turns. Each figure is the median of its rounds, after a round of warm-up.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from tests import stacks

# The U-Net of examples/unet.yaml. So small a model shows the loop's own costs, as a fast GPU would.
UNET = {"width": 48, "height": 32, "filters": 8, "levels": 3, "n_classes": 5, "batch_size": 16}
STEPS_PER_ROUND = {"U-Net": 20, "autoencoder": 2}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=6, help="timed rounds in each process (default: 6)")
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    flags = parser.parse_args()
    if flags.worker:
        return work(flags.rounds)
    alone = {stack: launch(stack, 1, flags.rounds) for stack in stacks.STACKS}
    paired = {stack: [] for stack in stacks.STACKS}
    for stack in (*stacks.STACKS, *reversed(stacks.STACKS)):
        paired[stack] += launch(stack, 2, flags.rounds)["U-Net"]["loop"]
    return report(alone, paired)


def launch(stack, ranks, rounds):
    print(f"{stack}, {ranks} rank(s)...", file=sys.stderr)
    threads = {"TF_NUM_INTRAOP_THREADS": str(max(1, os.cpu_count() // ranks))}
    done = subprocess.run(
        [*stacks.python(stack, ranks), "-m", "benchmarks.training", "--worker", f"--rounds={rounds}"],
        cwd=stacks.ROOT,
        env={**os.environ, **stacks.LOOPBACK_MPI, **threads},
        capture_output=True,
        text=True,
    )
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout.splitlines()[-1])


def report(alone, paired):
    def rate(rounds):
        return median(each["images_per_second"] for each in rounds)

    def ratio(ours, theirs, key):
        return median(one[key] / other[key] for one, other in zip(ours, theirs, strict=True))

    def row(*cells):
        print("{:<12} {:<8} {:>9} {:>9} {:>7} {:>12}".format(*cells))

    def compare(model, stack, ours, theirs):
        ratios = (f"{ratio(ours, theirs, key):.2f}" for key in ("images_per_second", "images_per_cpu_second"))
        row(model, stack, f"{rate(ours):.0f}", f"{rate(theirs):.0f}", *ratios)

    print("Images per second on one rank (target: 0.95 of fit)")
    row("model", "stack", "loop", "fit", "ratio", "by CPU time")
    for stack, models in alone.items():
        for model, sides in models.items():
            compare(model, stack, sides["loop"], sides["fit"])
    print("\nImages per second on two ranks (target: 0.9 of Horovod; the stacks' TensorFlows differ too)")
    row("model", "stack", "loop", "horovod", "ratio", "by CPU time")
    compare("U-Net", "mpi4py", paired["mpi4py"], paired["horovod"])


class Arrays:
    def __init__(self, inputs, targets):
        self.inputs, self.targets = inputs, targets

    def __len__(self):
        return len(self.inputs)

    def load(self, indices):
        return self.inputs[indices], self.targets[indices]


def work(rounds):
    """Runs in a stack's own Python, once on each rank."""
    from trainer.ranks import join

    ranks = join()
    measured = {}
    for name, settings, pose in problems(ranks.size):
        sides = {"loop": loop_round(pose(), settings, ranks)}
        if ranks.size == 1:
            sides["fit"] = fit_round(pose(), settings)
        measured[name] = {side: [] for side in sides}
        images = STEPS_PER_ROUND[name] * settings.batch_size * ranks.size
        for number in range(rounds + 1):
            for side in sorted(sides, reverse=number % 2):
                seconds, cpu_seconds = sides[side]()
                if number:
                    rates = {
                        "images_per_second": images / seconds,
                        "images_per_cpu_second": images / cpu_seconds,
                    }
                    measured[name][side].append(rates)
    if ranks.rank == 0:
        print(json.dumps(measured))


def problems(ranks):
    import numpy as np

    from trainer import mnist
    from trainer.autoencoder import Reconstruction
    from trainer.segmentation import Segmentation
    from trainer.settings import AutoencoderSettings, UnetSettings

    random, unet = np.random.default_rng(0), UnetSettings(**UNET)
    shape = STEPS_PER_ROUND["U-Net"] * unet.batch_size * ranks, unet.height, unet.width
    scenes = Arrays(random.integers(256, size=(*shape, 3), dtype="u1"), random.integers(5, size=shape, dtype="u1"))
    yield "U-Net", unet, lambda: Segmentation(unet, scenes, scenes)
    if ranks == 1:
        autoencoder = AutoencoderSettings()
        count = STEPS_PER_ROUND["autoencoder"] * autoencoder.batch_size
        images = np.resize(mnist.images(mnist.SAMPLE)[0], (count, 28, 28))
        yield "autoencoder", autoencoder, lambda: Reconstruction(autoencoder, images, images)


def clocks():
    import numpy as np

    return np.array([time.perf_counter(), time.process_time()])


def loop_round(problem, settings, ranks):
    from trainer.checkpoints import Progress
    from trainer.interruption import Interruption
    from trainer.loop import Training
    from trainer.results import Results

    training = Training(problem, settings, ranks, Results(Path("unused"), "unused"), Interruption())

    def run():
        training.progress = Progress()
        ranks.wait()
        start = clocks()
        training.train_epoch()
        return ranks.total(clocks() - start) / [ranks.size, 1]

    return run


def fit_round(problem, settings):
    import keras
    import numpy as np

    adam = settings.optimizer_name == "adam"
    optimizer = keras.optimizers.Adam(settings.lr) if adam else keras.optimizers.SGD(settings.lr, momentum=0.9)
    problem.model.compile(optimizer, loss=problem.loss)
    inputs, targets = problem.training.load(np.arange(len(problem.training)))
    times = []
    # Only the epoch counts: what `fit` spends once, before its first epoch, is not held against it.
    stopwatch = keras.callbacks.LambdaCallback(
        on_epoch_begin=lambda *_: times.append(clocks()), on_epoch_end=lambda *_: times.append(clocks())
    )

    def run():
        problem.model.fit(inputs, targets, settings.batch_size, verbose=0, callbacks=[stopwatch])
        return times[-1] - times[-2]

    return run


if __name__ == "__main__":
    main()
