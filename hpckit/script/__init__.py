"""Renders a step as the batch script that a person would write. It runs with or without hpckit."""

import re
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from jinja2.bccache import Bucket

from hpckit import folders, schedulers, shell
from hpckit.config import params
from hpckit.config.profile import Profile
from hpckit.config.schema.yaml_reader import describe, read_text
from hpckit.errors import InputError
from hpckit.plan import arguments
from hpckit.plan.steps import Step
from hpckit.schedulers.base import Dialect
from hpckit.script import containers, launchers, modules, point_values


def render(step: Step, profile: Profile) -> str:
    dialect = schedulers.dialect(profile.scheduler)
    environment = step.environment
    profile = replace(profile, shell=step.shell or profile.shell)
    step = replace(step, script=None) if step.command else step
    numbered = 0
    if step.passes_params and step.command and isinstance(step.command, str):
        numbered, step = arguments.numbered(step.command), replace(step, command=arguments.with_place(step.command))
    directives, step = dialect.directives(step, profile), step.as_point
    shell_text = "\n".join([*step.site_setup, *environment.setup, step.text, *environment.after])
    module_calls = modules.commands(environment.modules, profile)
    if step.script:
        from hpckit.script import batch

        command = batch.lines(step.script, step, profile, dialect, _jinja(dialect.entry.folder))
    else:
        command = launchers.command_line(step, profile, dialect)
    values = {
        "step": step,
        "resources": step.resources,
        "environment": environment,
        "profile": profile,
        "dialect": dialect,
        "directives": directives,
        "modules": module_calls,
        "uses_modules": bool(module_calls or modules.are_used(shell_text)),
        "image": containers.image(step, profile),
        "containers": containers,
        "command": command,
        "argument_lines": (argument_lines := list(point_values.argument_lines(step))),
        "numbered_arguments": numbered,
        "input_lines": (input_lines := list(point_values.input_lines(step))),
        "rank_variables": launchers.rank_variables(step, dialect),
        "rendezvous": launchers.rendezvous(profile, dialect),
        "names_local_dir": launchers.names_local_dir(step),
        "open_mpi": launchers.runs_open_mpi(step, profile),
        "wrapped": isinstance(step.command, str) and command != step.command,
    }
    if not profile.template:
        return _jinja(dialect.entry.folder).get_template(dialect.template).render(values)
    site = Path(profile.template)
    text = _render_site(site, _jinja(site.parent, dialect.entry.folder), values)
    _check_site_script(text, shell_text, site, dialect)
    for key, lines in (("params_as", argument_lines), ("an input that differs between points", input_lines)):
        if "\n".join(lines) not in text:
            raise InputError(f"{site} leaves out {key}", "have that template extend a built-in one")
    return text


def header(script: str) -> str:
    """The shebang and directives: every line before the first command."""
    match = re.match(r"(?:[ \t]*(?:#[^\n]*)?\n)*", script)
    return match[0] if match else ""


def _axis(values: tuple[str, ...]) -> str:
    """A sweep's axis as the elements of an array. A long run of whole numbers becomes {0..99}."""
    if len(values) > 4 and re.fullmatch(r"-?[1-9]\d{0,17}|0", values[0], re.ASCII):
        first = int(values[0])
        if values == tuple(map(str, range(first, first + len(values)))):
            return f"{{{first}..{values[-1]}}}"
    return " ".join(
        f"'{value}'" if shell.quote(value) == value and "," in value else shell.quote(value) for value in values
    )


class _Compiled(jinja2.FileSystemBytecodeCache):
    """Compiling the templates would take as long as all the rest of `hpckit render`."""

    def load_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError, EOFError):
            super().load_bytecode(bucket)

    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):
            Path(self.directory).mkdir(mode=0o700, parents=True, exist_ok=True)
            super().dump_bytecode(bucket)


@cache
def _jinja(*more_folders: Path) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([folders.bundled("templates"), *more_folders]),
        bytecode_cache=_Compiled(str(folders.cache() / "templates")),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"quote": shell.quote, "expandable": shell.expandable, "path": shell.path, "axis": _axis}
    environment.filters["variable"] = params.variable
    return environment


def _render_site(template: Path, jinja: jinja2.Environment, values: dict[str, Any]) -> str:
    try:
        return jinja.from_string(read_text(template)).render(values)
    except jinja2.TemplateSyntaxError as error:
        raise InputError(f"{error.filename or template}:{error.lineno}: {error.message}") from None
    except jinja2.TemplateNotFound as error:
        built_in = ", ".join(sorted(path.name for path in folders.bundled("templates").glob("*.j2")))
        raise InputError(f"{template}: there is no template {error.name}", f"hpckit has {built_in}") from None
    except (jinja2.TemplateError, TypeError, ValueError, ArithmeticError, RecursionError) as error:
        raise InputError(f"{template}: {error}", "docs/profiles.md lists what a template can use") from None


def _check_site_script(text: str, users_text: str, template: Path, dialect: Dialect) -> None:
    prefix = dialect.directive_prefix
    if not text.startswith("#!"):
        fix = f'begin with {{% extends "{dialect.template}" %}}'
        raise InputError(f"{template}: the script doesn't start with #!", fix)
    header_lines = header(text).count("\n")
    for number, line in enumerate(text.split("\n"), 1):
        if not (prefix and line.startswith(prefix)):
            continue
        where = f"{template}: line {number} of the script, {line!r},"
        if odd := next((character for character in line if not character.isprintable() and character != "\t"), None):
            raise InputError(f"{where} holds {describe(odd)}", "type that line again")
        if number > header_lines and line not in users_text:
            raise InputError(f"{where} stands after a command and would be ignored", "move the command below it")
