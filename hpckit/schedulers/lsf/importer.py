"""Turns bsub's options into a job file's keys. What no key can say exactly stays a directive."""

import re
from collections.abc import Iterable

from hpckit import shell
from hpckit.config.profile import Profile
from hpckit.config.units import Duration, Memory
from hpckit.importing.draft import Draft
from hpckit.importing.importer import Importer, Line
from hpckit.schedulers.lsf import tokenizer
from hpckit.schedulers.lsf.options import LsfOptions
from hpckit.schedulers.lsf.request import gpu_style
from hpckit.schedulers.tokenizer import Option

_REPEATABLE = ("-R", "-f", "-a", "-alloc_flags")
_SECTION = re.compile(r"\b(select|order|rusage|span|same|cu|affinity) *\[([^\]]*)\]")
_SIZE = re.compile(r"(\d{1,12}(?:\.\d{1,6})?) *(?:([KMGT])B?)?(?:/(TASK|HOST))?", re.ASCII)
_STARTS_RANKS = re.compile(r"\b(mpirun|mpiexec|MPIEXEC|horovodrun|jsrun|blaunch)\b")


class LsfImporter(Importer):
    reads_late_directives = True

    def translate(self, lines: Iterable[Line], draft: Draft, profile: Profile) -> list[str]:
        request = _ScriptOptions(tokenizer.options(lines, draft), draft, profile)
        request.take_name()
        request.take_plain()
        request.take_time()
        request.take_slots()
        request.take_memory()
        request.take_gpus()
        for option in request.remaining():
            if option.name == "-K" or option.name.startswith("-I"):
                draft.warn(option.line, f"{option.name} is left out: it keeps bsub waiting", "use --follow")
            else:
                draft.keep("lsf", tokenizer.spell(option), option.line)
        return request.enter()


class _ScriptOptions:
    """A script's options. Each `take_` method removes what it has made a key of."""

    def __init__(self, options: Iterable[Option], draft: Draft, profile: Profile) -> None:
        self.draft, self.profile, self.site = draft, profile, LsfOptions.of(profile)
        self.last: dict[str, Option] = {}
        self.others: list[Option] = []
        self.parts: list[Option] = []  # Of -R: each entry of a span[] or rusage[], under that section's name.
        for option in options:
            if option.name == "-R":
                self._split(option)
            elif option.name in _REPEATABLE:
                self.others.append(option)
            else:
                if (earlier := self.last.get(option.name)) and earlier.value != option.value:
                    draft.warn(earlier.line, f"{tokenizer.spell(earlier)} gives way to line {option.line}")
                self.last[option.name] = option
        self.slots = self.last["-n"].value if "-n" in self.last else "1"

    def remaining(self) -> list[Option]:
        joined = [
            Option("-R", f"{section}[{':'.join(part.value or '' for part in parts)}]", parts[0].line)
            for section in ("rusage", "span")
            if (parts := [part for part in self.parts if part.name == section])
        ]
        return sorted([*self.last.values(), *self.others, *joined], key=lambda option: option.line)

    def take_name(self) -> None:
        if not (option := self.last.pop("-J", None)):
            return
        name, bracket, indices = (option.value or "").partition("[")
        array = re.fullmatch(r"([\d,: -]+)\] *(?:%(\d{1,9}))?", indices, re.ASCII)
        if bracket and not (array and self.draft.set("array", array[1].replace(" ", ""), option.line)):
            problem = f"[{indices} is no list of at most 100,000 indices"
            raise self.draft.error(option.line, problem, "write it like name[1-20]%4")
        if array:
            self.draft.set("max_parallel", int(array[2] or 0), option.line)
        if not self.draft.set("name", name.strip(), option.line):
            self.draft.warn(option.line, f"{name!r} can't name a job, so the script's own name is used")

    def take_plain(self) -> None:
        if option := self.last.get("-q"):
            self._take(option, "partition", ",".join((option.value or "").split()))
        if option := self.last.get("-P"):
            self._take(option, "account", option.value)
        if option := self.last.get("-x"):
            self._take(option, "exclusive", True)

    def take_time(self) -> None:
        if not (option := self.last.get("-W")) or "/" in (option.value or ""):  # That is scaled by a host's speed.
            return
        if not (match := re.fullmatch(r"(?:(\d{1,6}):)?(\d{1,9})(:\d\d)?", option.value or "", re.ASCII)):
            raise self.draft.error(option.line, f"-W {option.value} is not a time", "write hours:minutes")
        time = Duration(int(match[1] or 0) * 3600 + int(match[2]) * 60)
        if match[3]:
            self.draft.warn(option.line, f"LSF has no seconds, so -W {option.value} is taken as {time}")
        self._take(option, "time", str(time))

    def take_slots(self) -> None:
        option, nodes = self.last.get("-n"), self.last.get("-nnodes")
        if nodes and (nodes.value or "").isdecimal():  # Only that option asks for whole nodes, so it stays too.
            self.draft.set("resources.nodes", int((nodes.value or "")[:12]), nodes.line)
        if nodes or not re.fullmatch(r"[1-9]\d{0,8}", (option.value or "") if option else "1", re.ASCII):
            return
        slots, line = (int(option.value or 1), option.line) if option else (1, None)
        span, match = self._find("span", r"hosts=1|ptile=([1-9]\d{0,8})")
        on_each = min(slots, int(match[1] or slots)) if match else slots
        # hpckit would keep a job with GPUs or memory on one host. The option itself leaves LSF as free as it was.
        sized = "-M" in self.last or any(part.name == "rusage" for part in self.parts)
        if span or slots == 1 or not ("-gpu" in self.last or (sized and self.profile.scheduler == "lsf")):
            self.last.pop("-n", None)
        if span and slots % on_each == 0:
            self.parts.remove(span)
            self.draft.set("resources.nodes", slots // on_each, span.line)
            # A slot is a core. Slurm tells a rank from a thread, and on one host the body shows which is meant.
            ranks = slots > on_each or _STARTS_RANKS.search(self.draft.values["command"])
            self.draft.set("resources.tasks_per_node" if ranks else "resources.cpus_per_task", on_each, line)
        elif slots > 1:
            self.draft.set("resources.tasks", slots, line)

    def take_memory(self) -> None:
        reserve, _ = self._find("rusage", "mem=.*")
        limit = self.last.get("-M")
        reserved = self._size(reserve, self.site.memory_reserve) if reserve else None
        limited = self._size(limit, self.site.memory_limit) if limit else None
        # The key would be written as both, and a limit that the script never had could end its job.
        one_sided = bool(reserve) != bool(limit) and "none" not in (self.site.memory_reserve, self.site.memory_limit)
        if one_sided and (reserved or limited) and self.profile.scheduler == "lsf":
            if not self.draft.portable:
                return
            line = next(option.line for option in (reserve, limit) if option)
            problem = "as a key, this size is both a reservation and a limit on LSF"
            self.draft.warn(line, problem, "import with --cluster to keep it as it is")
        if reserve and reserved:
            self.parts.remove(reserve)
            self.draft.set(*reserved, reserve.line)
        if limit and limited and (limited == reserved or not reserve):
            del self.last["-M"]
            self.draft.set(*limited, limit.line)

    def take_gpus(self) -> None:
        old, count = self._find("rusage", r"ngpus_(?:excl_p|physical)=([1-9]\d{0,3})(?:\.0*)?")
        spelled_alike = gpu_style(self.site) == "rusage" and old and "excl_p" in (old.value or "")
        if old and count and (spelled_alike or self.profile.scheduler != "lsf"):
            self.parts.remove(old)
            self.draft.set("resources.gpus_per_node", int(count[1]), old.line)
        if not (option := self.last.get("-gpu")):
            return
        settings = dict(part.strip().partition("=")[::2] for part in (option.value or "").split(":") if part != "-")
        if not (number := re.fullmatch(r"([1-9]\d{0,3})(/host)?", settings.pop("num", "1"), re.ASCII)):
            return
        if self.site.counts_gpus_per_slot and not number[2] and self.slots != "1":
            return
        self._take(option, "gpus_per_node", int(number[1]))
        if re.fullmatch(r"[\w.-]+", settings.get("gmodel", ""), re.ASCII) and self.site.gpu_type == "name":
            self.draft.set("resources.gpu_type", settings.pop("gmodel"), option.line)
        usual = {"mode": self.site.gpu_mode} if self.site.gpu_mode else {"j_exclusive": "yes"}
        gains_sharing = not self.site.gpu_mode and not settings.keys() & {"mode", "j_exclusive"}
        loses_scope = number[2] and not self.site.counts_gpus_per_slot
        if self.profile.scheduler == "lsf" and gpu_style(self.site) == "gpu" and (gains_sharing or loses_scope):
            # Beside the key, the option stays as it is. Only with a count is nothing added to it.
            text = option.value or ""
            counted = text if "num=" in text else "num=1" if text == "-" else f"num=1:{text}"
            self.others.append(option._replace(value=counted))
        elif settings and settings != usual:
            self.others.append(option._replace(value=":".join(map("=".join, settings.items()))))

    def enter(self) -> list[str]:
        option = self.last.get("-cwd")
        if not option or (folder := option.value or ".").rstrip("/") == ".":
            return []
        if "%" in folder:
            self.draft.warn(option.line, f"only LSF can work out {folder}, so a run starts in its own folder")
            return []
        start = "" if folder.startswith(("/", "~", "$")) else '"${LS_SUBCWD:-.}"/'  # By hand, LSF is there already.
        return [f"cd {start}{shell.path(folder)} || exit"]

    def _split(self, option: Option) -> None:
        text = option.value or ""
        if "{" in text or re.search(r"rusage *\[[^\]]*(\|\||,|duration|decay)", text):  # Alternatives, or phases.
            self.others.append(option)
            return

        def take(match: re.Match[str]) -> str:
            if match[1] not in ("span", "rusage"):
                return match[0]
            entries = match[2].replace(" ", "").split(":")
            self.parts += [Option(match[1], entry, option.line) for entry in entries if entry]
            return ""

        if rest := " ".join(_SECTION.sub(take, text).split()):
            self.others.append(option._replace(value=rest))

    def _find(self, section: str, pattern: str) -> tuple[Option, re.Match[str]] | tuple[None, None]:
        """The entry that fits. Of several, none: how LSF merges them is its own business."""
        entries = [part for part in self.parts if part.name == section]
        found = [(part, match) for part in entries if (match := re.fullmatch(pattern, part.value or "", re.ASCII))]
        return found[0] if len(found) == 1 else (None, None)

    def _take(self, option: Option, key: str, value: object) -> None:
        if self.draft.set(f"resources.{key}", value, option.line):
            del self.last[option.name]

    def _size(self, option: Option, scope: str) -> tuple[str, str] | None:
        """The key and the value for a size that the site counts for `scope`."""
        match = _SIZE.fullmatch((option.value or "").removeprefix("mem=").upper())
        if not match or not float(match[1]):
            return None
        if not (unit := match[2] or self.site.memory_unit):
            fix = f"write {match[1]}MB or {match[1]}GB, or set lsf.memory_unit in the profile that --cluster names"
            self.draft.warn(option.line, f"only the site knows the unit of {match[1]}, so it stays a directive", fix)
            return None
        scope = {"TASK": "slot", "HOST": "host"}.get(match[3], scope)
        if scope == "none" or (scope == "job" and (self.draft.get("nodes") or self.draft.get("tasks") or 1) > 1):
            return None
        several = any((self.draft.get(key) or 1) > 1 for key in ("tasks", "tasks_per_node", "cpus_per_task"))
        size = Memory.parse(match[1] + unit)
        if several and not match[3] and not (self.profile.scheduler == "lsf" and self.profile.name != "lsf"):
            fix = "if the script's site counts per slot, use memory_per_cpu"
            self.draft.warn(option.line, f"{size} is taken to be for each host", fix)
        return "resources.memory_per_cpu" if scope == "slot" else "resources.memory", str(size)


IMPORTER = LsfImporter
