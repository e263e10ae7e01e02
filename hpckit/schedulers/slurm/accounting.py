"""Slurm's estimates, accounting and whole queue."""

import re

from hpckit import shell
from hpckit.errors import InputError
from hpckit.schedulers.accounting import Accounting, Charge, Details, Queued
from hpckit.schedulers.slurm import replies

_UNITS = {"": 1 / 2**20, "K": 1 / 2**10, "M": 1, "G": 2**10, "T": 2**20}
_SACCT = (
    "within 30 sacct --noheader --parsable2 {}"
    " --format=JobID,TimelimitRaw,AllocCPUS,TotalCPU,TRESUsageInTot,NNodes,WorkDir 2>/dev/null || :"
)


class SlurmAccounting(Accounting):
    def details(self, job_id: str, index: int | None, tag: str) -> Details:
        job = _options(job_id, index)
        squeue = f"SLURM_TIME_FORMAT=%s squeue_rows 'start %S' {job}"
        return parse_details(self.ask(f"{squeue}\ndate '+now %s'; {_SACCT.format(job)}"), tag)

    def so_far(self, job_id: str, index: int | None, tag: str) -> Details:
        job = _options(job_id, index)
        # sacct has the figures of a step only once it has ended. sstat takes an element's own id, and no other cluster.
        own_id = f"$(squeue_rows %A {job} | grep -xE -m 1 '[0-9]+')"
        sstat = 'within 30 sstat --noheader --parsable2 --allsteps --jobs="$own_id" --format=JobID,TRESUsageInTot'
        live = "" if ";" in job_id else f"own_id={own_id} && {sstat} 2>/dev/null | sed 's/^/live|/'"
        return parse_so_far(self.ask(f"{live}\n{_SACCT.format(job)}"), tag)

    def charges(self, account: str | None, seconds: int) -> list[Charge]:
        whose = f"--allusers --accounts={shell.quote(account)}" if account else ""
        # With --truncate, only the time inside the window counts. With --duplicates, each requeue does.
        window = f"--starttime=now-{seconds} --endtime=now --truncate --duplicates"
        fields = "Account,User,ElapsedRaw,AllocTRES"
        return parse_charges(self.ask(f"within 120 sacct --noheader --parsable2 -X {whose} {window} --format={fields}"))

    def queue(self, account: str | None, partition: str | None = None) -> list[Queued]:
        filters = [f"--account={account}"] if account else []
        filters += ["--all", f"--partition={partition}"] if partition else []  # It may be a hidden one.
        whose = shell.join(filters) or '--user="$UID"'
        fields = "JobArrayID UserName State Partition Account TimeUsed tres-alloc tres-per-job tres-per-node ReasonList"
        columns = "".join(f"{field}:|," for field in fields.split())
        jobs = parse_queue(self.ask(f"within 30 squeue --noheader {whose} --Format='{columns}Name:'"))
        if partition and not jobs:  # squeue shows a misspelt partition as an empty one.
            reply = self.ask("within 30 sinfo --all --noheader --format='partition %R'")
            known = sorted(set(re.findall(r"^partition (\S+)$", reply, re.M)))
            if known and (wrong := [name for name in partition.split(",") if name not in known]):
                raise InputError(f"{self.cluster} has no partition {wrong[0]}", f"it has {', '.join(known)}")
        return jobs


def parse_details(reply: str, tag: str) -> Details:
    times = {name: int(value) for name, value in re.findall(r"^(start|now) (\d{1,12})$", reply, re.M | re.ASCII)}
    details = Details(starts_in=max(0, times["start"] - times["now"]) if len(times) == 2 else None)
    rows = [row for line in reply.splitlines() if len(row := line.split("|", 6)) == 7]
    if not rows or not rows[0][6].endswith(tag):  # An id may have been used before.
        return details
    _, minutes, cpus, cpu_time, *_ = rows[0]
    peaks = [_mib(row[4]) / max(1, replies.integer(row[5]) or 1) for row in rows[1:]]
    return details._replace(
        limit_seconds=(replies.integer(minutes) or 0) * 60 or None,
        cpus=replies.integer(cpus),
        cpu_seconds=_seconds(cpu_time),
        peak_mib=round(max(peaks, default=0)) or None,
    )


def parse_so_far(reply: str, tag: str) -> Details:
    """sacct's rows, and sstat's for the steps that are running."""
    details, steps = parse_details(reply, tag), dict(re.findall(r"^live\|[^|\n]*\.(\w+)\|(.+)$", reply, re.M))
    if not steps:  # The steps that have ended are only a part.
        return details._replace(cpu_seconds=None, peak_mib=None)
    nodes = {step: int(count) for step, count in re.findall(r"^\w+\.(\w+)(?:\|[^|\n]*){4}\|(\d{1,9})\|", reply, re.M)}
    times = (time for use in steps.values() for time in re.findall(r"\bcpu=([^,]+)", use))
    peak = max(_mib(use) / (nodes.get(step) or 1) for step, use in steps.items())
    return details._replace(
        cpu_seconds=(details.cpu_seconds or 0) + sum(_seconds(time) or 0 for time in times),
        peak_mib=max(details.peak_mib or 0, round(peak)) or None,
    )


def parse_charges(reply: str) -> list[Charge]:
    charges = []
    for account, user, elapsed, held in re.findall(r"^([^|\n]*)\|([^|\n]*)\|(\d{1,12})\|(.+)", reply, re.M | re.ASCII):
        counts = {name: int(count) for name, count in re.findall(r"(?:^|,)([^=,]+)=(\d{1,9})(?=,|$)", held, re.ASCII)}
        # A site may track GPUs in all, by type, or both.
        gpus = counts.get("gres/gpu") or sum(count for name, count in counts.items() if name.startswith("gres/gpu:"))
        charges.append(Charge(account, user, counts.get("cpu", 0) * int(elapsed), gpus * int(elapsed)))
    return charges


def parse_queue(reply: str) -> list[Queued]:
    jobs = []
    for line in reply.split("\n"):
        if len(row := line.split("|", 10)) == 11 and row[0][:1].isdigit():
            job_id, user, state, partition, account, time, held, per_job, per_node, detail, name = (
                "" if cell in ("(null)", "N/A", "(None)") else cell for cell in row
            )
            gpus = _gpus(held, per_job or per_node)
            jobs.append(Queued(job_id, user, state.lower(), partition, name, account, time, gpus, detail.strip("()")))
    return jobs


def _options(job_id: str, index: int | None) -> str:
    number, _, cluster = job_id.partition(";")
    element = number if index is None else f"{number}_{index}"
    return shell.join([f"--jobs={element}", f"-M{cluster}" if cluster else "--federation"])


def _mib(use: str) -> float:
    match = re.search(r"\bmem=(\d{1,15}(?:\.\d+)?)([KMGT]?)", use, re.ASCII)
    return float(match[1]) * _UNITS[match[2]] if match else 0


def _gpus(held: str, asked: str) -> str:
    """As `4` or `a100:4`. Where a site doesn't count GPUs among what a job holds, only its request tells."""
    typed = re.findall(r"gres/gpu:([^=,]+)=(\d+)", held)
    total = re.findall(r"gres/gpu=(\d+)", held)
    if typed or total:
        return ",".join([f"{model}:{count}" for model, count in typed] or total)
    return re.sub(r"^(gres[:/])?gpu:?", "", asked) or "1" if "gpu" in asked else ""


def _seconds(text: str) -> int | None:
    """From [[D-]HH:]MM:SS[.mmm]."""
    if not (match := re.fullmatch(r"(?:(?:(\d{1,9})-)?(\d\d):)?(\d\d):(\d\d)(?:\.\d+)?", text, re.ASCII)):
        return None
    days, hours, minutes, seconds = map(int, match.groups("0"))
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds


ACCOUNTING = SlurmAccounting
