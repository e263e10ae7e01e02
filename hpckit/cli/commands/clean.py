"""Free finished runs' folders on a cluster, with the uploaded inputs and environments that no other run uses.

It lists all of it with sizes, says which outputs were never fetched, and asks first. With --code it frees only
the runs' unchanged code, which comes back from its archive when it is needed."""

import re
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack, closing

from hpckit import feedback
from hpckit.backends.files.freeing import CodeAmount
from hpckit.cli import options, terminal
from hpckit.config import clusters
from hpckit.config.profile import Profile
from hpckit.config.units import Duration
from hpckit.errors import HpckitError, InputError, UnsavedError
from hpckit.formatting import roughly, show_count, show_size
from hpckit.records import Record
from hpckit.runs import finding, index
from hpckit.runs.cleaning import Cleanup, Item, age_of
from hpckit.runs.freeing import CodeCleanup
from hpckit.transfer.listing import total_size

EXAMPLES = ("hpckit clean --cluster rwth --older-than 14d", "hpckit clean train --dry-run", "hpckit clean --code")

_DEFAULT_AGE = "30d"
_KINDS = {"code": "kept code", "inputs": "uploaded input", "envs": "environment", "runs": "half-deleted run"}


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("runs", nargs="*", metavar="RUN", help="these runs, whatever their age")
    options.add_cluster(parser)
    text = f"all that was last used this long ago (default: {_DEFAULT_AGE}, or with --code 0, which is any age)"
    parser.add_argument("--older-than", metavar="T", help=text)
    parser.add_argument("--code", action="store_true", help="free only unchanged code; the runs and outputs stay")
    parser.add_argument("-n", "--dry-run", action="store_true", help="only list what would go")
    parser.add_argument("-y", "--yes", action="store_true", help="don't ask")


def run(args: Namespace) -> int:
    if args.code:
        return _free_code(args)
    with ExitStack() as stack:
        cleanups = [stack.enter_context(closing(Cleanup(*scope))) for scope in _scopes(args, _DEFAULT_AGE)]
        offers = {cleanup: cleanup.look() for cleanup in cleanups}
        items = [item for offer in offers.values() for item in offer]
        vms = {name: why for cleanup in cleanups for name, why in cleanup.orphaned_vms.items()}
        tracked = [run for cleanup in cleanups for run in cleanup.adopted]
        profile = cleanups[0].profile
        if items:
            _show(items)
        elif not cleanups[0].has_folders:
            terminal.say(f"on {profile.name}, clean deletes only machines that outlive their jobs, and no files")
        elif not (args.runs or vms or tracked or cleanups[0].held):
            terminal.say(f"nothing to free on {profile.name} that is older than {args.older_than or _DEFAULT_AGE}")
        for name, why in vms.items():
            print(terminal.harmless(f"{name}  {why}"))
        for each in tracked:
            print(terminal.harmless(f"{each.id}  {each.name}: only its entry in `hpckit status`; its files stay"))
        if (items or vms or tracked) and not args.dry_run:
            total = f", {show_size(sum(item.size for item in items))} in all" if items else ""
            if not (args.yes or feedback.confirm(f"Delete these{total}?")):
                raise HpckitError("nothing was deleted", "add --yes to delete these without being asked")
            freed = 0
            for cleanup, offer in offers.items():
                gone = cleanup.free()
                freed += sum(item.size for item in offer if item.path in gone)
            if items or not any(cleanup.unsaved for cleanup in cleanups):
                terminal.say(f"freed {show_size(freed)}" if items else "deleted")
    held = {run_id: why for cleanup in cleanups for run_id, why in cleanup.held.items()}
    for run_id, why in held.items():
        terminal.say(f"{run_id} stays: {why}")
    if unsaved := [each for cleanup in cleanups for each in cleanup.unsaved]:
        raise UnsavedError("\n".join(unsaved))
    return 1 if held and args.runs else 0


def _free_code(args: Namespace) -> int:
    with ExitStack() as stack:
        cleanups = [stack.enter_context(closing(CodeCleanup(*scope))) for scope in _scopes(args, "0")]
        offers = [offer for cleanup in cleanups for offer in cleanup.look()]
        if offers:
            rows = [
                (run.id, run.name, roughly(age_of(run)), f"{code.files:,}", show_size(code.size))
                for run, code in sorted(offers, key=lambda offer: -offer[1].files)
            ]
            terminal.print_table(("ID", "NAME", "AGE", "FILES", "SIZE"), rows)
        elif not any(cleanup.held for cleanup in cleanups):
            older = f" that is older than {args.older_than}" if args.older_than else ""
            terminal.say(f"no code to free{'' if args.runs else f' on {cleanups[0].profile.name}'}{older}")
        if offers and not args.dry_run:
            question = f"Free this code, {_total([code for _, code in offers])}? It comes back when it is needed."
            if not (args.yes or feedback.confirm(question)):
                raise HpckitError("nothing was freed", "add --yes to free this code without being asked")
            terminal.say(f"freed {_total([code for cleanup in cleanups for code in cleanup.free()])}")
    held = {run_id: why for cleanup in cleanups for run_id, why in cleanup.held.items()}
    for run_id, why in held.items():
        terminal.say(f"{run_id} keeps its code: {why}")
    return 1 if held and args.runs else 0


def _total(amounts: list[CodeAmount]) -> str:
    return f"{show_count(sum(each.files for each in amounts))} ({show_size(sum(each.size for each in amounts))})"


def _scopes(args: Namespace, default_age: str) -> list[tuple[Profile, list[str], int]]:
    """For each cluster: the runs that were named, or else the least age in seconds."""
    if not args.runs:
        age = args.older_than or default_age
        seconds = 0 if re.fullmatch("0[smhd]?", age) else _seconds(age)
        profile, queued_on = clusters.load(args.cluster), clusters.load_for(args.cluster)
        if queued_on.name != profile.name and index.runs(cluster=queued_on, limit=1):
            terminal.say(
                f"This cleans {profile.name}. For the runs on {queued_on.name}, add --cluster {queued_on.name}"
            )
        return [(profile, [], seconds)]
    if args.older_than:
        raise InputError("--older-than chooses the runs itself", "give either it or runs")
    groups: dict[str, list[Record]] = {}
    for reference in args.runs:
        if not reference.strip() or "/" in reference:  # An unset "$ID" is not the latest run.
            raise InputError(f'"{reference}" names no whole run', "give its id or name")
        record = finding.find(reference)
        if args.cluster and not record.profile.same_cluster(clusters.load(args.cluster)):
            raise InputError(f"run {record.id} is on {record.profile.name}, not on {args.cluster}")
        groups.setdefault(record.profile.address, []).append(record)
    return [(group[0].profile, [record.id for record in group], 0) for group in groups.values()]


def _seconds(text: str) -> int:
    try:
        return Duration.parse(text).seconds
    except InputError as error:
        raise InputError(f"--older-than: {error.problem}", "write it like 14d or 12h") from None


def _show(items: list[Item]) -> None:
    rows = []
    for item in sorted(items, key=lambda item: (item.run is None, -item.size)):
        kind, _, name = item.path.partition("/")
        what = (item.run.id, item.run.name) if item.run else (name.rpartition("/")[2][:10], f"({_KINDS[kind]})")
        rows.append((*what, roughly(item.age), show_size(item.size), _unfetched(item)))
    terminal.print_table(("ID", "NAME", "AGE", "SIZE", "NEVER FETCHED"), rows)


def _unfetched(item: Item) -> str:
    if (files := item.unfetched) is None:
        return "can't tell: its folder can't be listed"
    names = sorted(files, key=lambda name: -files[name].size)
    if not names:
        return ""
    amount = f"{show_count(len(names))}, {show_size(total_size(files.values()))}"
    return f"{amount}: {', '.join(names[:3])}{', ...' if len(names) > 3 else ''}"
