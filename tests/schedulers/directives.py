"""Job files and profiles with `directives`, and what they are rendered as."""

import json
import re

from hpckit.runs import planning

# The keys, a directive that asks for the same thing, and what each is rendered as alone.
CLASHES = [
    ("slurm", "memory: 8G", "--mem-per-gpu=1G", ["--mem=8G"]),
    ("slurm", "memory: 8G", "--mem-per-c 1G", ["--mem=8G"]),
    ("slurm", "memory_per_cpu: 2G", "--mem=0", ["--mem-per-cpu=2G"]),
    ("slurm", "gpus: 1", "--gres=gpu:2", ["--gpus=1"]),
    ("slurm", "gpus_per_node: 1", "--gpus-per-node=2", ["--gres=gpu:1"]),
    ("slurm", "gpus_per_node: 2", "-G2", ["--gres=gpu:2"]),
    ("slurm", "gpus_per_node: 1", "--gres=gpu:1,gpu:2", ["--gres=gpu:1"]),
    ("slurm", "cpus_per_task: 2", "--cpus-per-gpu=4", ["--cpus-per-task=2"]),
    ("slurm", "cpus_per_task: 2", "--tres-per-task=cpu=4", ["--cpus-per-task=2"]),
    ("slurm", "cpus_per_task: 2", "-c4", ["--cpus-per-task=2"]),
    ("slurm", "nodes: 1", "-N 1-2", ["--nodes=1"]),
    ("slurm", "tasks: 2", "-n4", ["--ntasks=2"]),
    ("slurm", "tasks_per_node: 2", "--ntasks-per-gpu=1", ["--ntasks-per-node=2"]),
    ("slurm", "time: 1h", "-t0", ["--time=01:00:00"]),
    ("slurm", "partition: cpu", "--part=gpu", ["--partition=cpu"]),
    ("slurm", "account: a", "-Ab", ["--account=a"]),
    ("slurm", "qos: a", "-q b", ["--qos=a"]),
    ("slurm", "constraint: a", "-Cb", ["--constraint=a"]),
    ("slurm", "nodelist: node1", "--nodefile=hosts", ["--nodelist=node1"]),
    ("slurm", "exclusive: true", "--oversubscribe", ["--exclusive"]),
    ("lsf", "tasks: 2", "-n 4", ["-n 2"]),
    ("lsf", "partition: normal", "-q gpu", ["-q normal"]),
    ("lsf", "account: a", "-P b", ["-P a"]),
    ("lsf", "time: 1h", "-W 2:00", ["-W 1:00"]),
    ("lsf", "nodelist: a", "-m b", ["-m a"]),
    ("lsf", "gpus: 1", '-gpu "num=2"', ['-gpu "num=1:j_exclusive=yes"']),
    ("lsf", "gpus: 1", '-R "rusage[ngpus_excl_p=2]"', ['-gpu "num=1:j_exclusive=yes"']),
    ("lsf", "memory: 1G", '-R "rusage[mem=2GB]" -M 2GB', ['-R "rusage[mem=1GB]"', "-M 1GB"]),
]


def job(scheduler, directives, resources="", more=""):
    return f"command: x\nresources: {{{resources}}}\ndirectives: {{{scheduler}: {json.dumps(directives)}}}\n{more}"


def site(scheduler, defaults="", more=""):
    return f"scheduler: {scheduler}\ndefaults: {{resources: {{{defaults}}}}}\n{more}"


def options(made):
    """All but the job's name and its log."""
    lines = re.findall(r"^#(?:SBATCH|BSUB) (.*)", planning.scripts(made), re.MULTILINE)
    return [line for line in lines if not re.match(r"--job-name=job$|--output=%x|-J job$|-o job", line)]
