"""The value of the key `sweep_file`: a path as the user writes it, and then its rows as a run keeps them."""

import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from hpckit.config import params
from hpckit.config.batch_script import shown
from hpckit.config.schema import Problems, Value, fields, yaml_reader
from hpckit.config.schema.yaml_reader import Mapping, Node, Scalar
from hpckit.config.units import MAX_POINTS
from hpckit.errors import InputError

_LIST_NAME = "item"
_DELIMITERS = "\t;,|"
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")
_WITH_COMMA = re.compile(r"[-+]?\d+,\d+([eE][-+]?\d+)?", re.ASCII)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(([,.' \xa0\u202f\u2019])\d{3})(\2\d{3})*([,.]\d+)?", re.ASCII)


class Sheet(NamedTuple):
    path: str
    columns: tuple[str, ...] = ()
    rows: tuple[tuple[str, ...], ...] = ()
    lines: tuple[int, ...] = ()  # Of the rows. A run doesn't keep them.
    warnings: tuple[InputError, ...] = ()
    error: InputError | None = None  # It counts only if no other layer replaces the key.

    @property
    def points(self) -> list[dict[str, str]]:
        return [{name: cell for name, cell in zip(self.columns, row, strict=True) if cell} for row in self.rows]

    def place(self, row: int) -> str:
        return f"{shown(self.path)}:{self.lines[row]}" if self.lines else f"row {row + 1} of {shown(self.path)}"


class _Row(NamedTuple):
    line: int
    cells: list[str]


def _parse(node: Node) -> Sheet:
    name = None
    if isinstance(node, Mapping):
        kept = yaml_reader.to_data(node)
        if not node.where.line and kept.keys() >= {"path", "columns", "rows"}:  # A file's keys have lines.
            lack = None if kept["rows"] else InputError(f"the run has no copy of {kept['path']}", "give it again")
            return Sheet(kept["path"], tuple(kept["columns"]), tuple(map(tuple, kept["rows"])), error=lack)
        if len(node.pairs) == 1:
            name, node = params.check_name(node.pairs[0][0].text), node.pairs[0][1]
    if not isinstance(node, Scalar):
        raise InputError("expected one file", "write samples.csv, or {sample: samples.txt} for a plain list")
    path = fields.LOCAL_PATH.parse(node)
    try:
        return _read(path, name)
    except InputError as error:
        return Sheet(path, error=error)


def _read(path: str, name: str | None) -> Sheet:
    file = Path(shown(path))
    if file.suffix.lower() in _WORKBOOKS:
        raise InputError(f"{file} is a workbook", "save the sheet as CSV UTF-8")
    text = yaml_reader.read_text(file)
    if odd := re.search(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufeff\ufffd]", text):
        line = text.count("\n", 0, odd.start()) + 1
        raise InputError(f"{file}:{line}: holds {yaml_reader.describe(odd[0])}", "delete it, or save the file as UTF-8")
    first = next((line for line in text.split("\n") if line.strip() and not line.startswith("#")), "")
    has_columns = "\t" in first.strip() or first.startswith("sep=")  # Excel saves those as .txt.
    is_table = not name and (has_columns or file.suffix.lower() in (".csv", ".tsv", ".tab"))
    sheet = _table(path, text) if is_table else _list(path, text, name)
    if not sheet.rows:
        raise InputError(f"{file} has no rows{' below its header' if is_table else ''}", "give one for each point")
    if len(sheet.rows) > MAX_POINTS:
        raise InputError(f"{file} has more than the {MAX_POINTS:,} points that one run can hold", "split it")
    return sheet


def _list(path: str, text: str, name: str | None) -> Sheet:
    stripped = enumerate(map(str.strip, text.split("\n")), 1)
    found = {number: line for number, line in stripped if line and not line.startswith("#")}
    if not name and found and any(all(mark in line for line in found.values()) for mark in ",;"):
        fix = f"call it .csv if it has a header and columns; or else write {{{_LIST_NAME}: {Path(path).name}}}"
        raise InputError(f"{shown(path)} could be a table or a plain list", fix)
    warnings = _settle_numbers(shown(path), [_Row(number, [line]) for number, line in found.items()], 0, "")
    return Sheet(path, (name or _LIST_NAME,), tuple((line,) for line in found.values()), tuple(found), tuple(warnings))


def _table(path: str, text: str) -> Sheet:
    file, lines = shown(path), text.split("\n")
    declared = re.fullmatch(rf'"?sep=([{_DELIMITERS}])"?[{_DELIMITERS} ]*', lines[0], re.IGNORECASE)
    is_blank = re.compile(rf'[\s"{_DELIMITERS}]*$|"?#(\s|#|$)').match
    start = next((n for n, line in enumerate(lines) if not (is_blank(line) or (declared and not n))), len(lines))
    # No name holds a delimiter, so the header shows which it is.
    in_header = (mark for mark in _DELIMITERS if mark in "".join(lines[start : start + 1]))
    delimiter = declared[1] if declared else next(in_header, "," if file.lower().endswith(".csv") else "\t")
    found = list(_rows(file, "\n".join(lines[start:]), start, delimiter))
    if not found:
        return Sheet(path)
    header, *rows = found
    columns = _columns(file, header, rows)
    warnings = [each for place in columns.values() for each in _settle_numbers(file, rows, place, delimiter)]
    cells = tuple(tuple(_cell(row, place) for place in columns.values()) for row in rows)
    return Sheet(path, tuple(columns), cells, tuple(row.line for row in rows), tuple(warnings[:3]))


def _rows(file: str, text: str, skipped: int, delimiter: str) -> Iterator[_Row]:
    import csv

    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    line = skipped + 1
    try:
        for cells in reader:
            if any(stripped := [cell.strip() for cell in cells]):
                yield _Row(line, stripped)
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        fix = 'close each ", and double one that is part of a value'
        raise InputError(f"{file}:{line}: this row can't be read: {error}", fix) from None


def _cell(row: _Row, place: int) -> str:
    return row.cells[place] if place < len(row.cells) else ""


def _columns(file: str, header: _Row, rows: list[_Row]) -> dict[str, int]:
    """Each name with its place."""
    where, columns = f"{file}:{header.line}", {}
    no_header = "the first row has to name the columns; for a plain list, write sweep_file: {NAME: FILE}"
    for place, name in ((place, name) for place, name in enumerate(header.cells) if name):
        try:
            params.check_name(name)
        except InputError as error:
            raise InputError(f"{where}: {name[:60]!r} can't name a param", f"{error.fix}; {no_header}") from None
        if name in columns:
            raise InputError(f"{where}: two columns are called {name}", "rename one")
        shape = re.sub(r"\d+", "0", name)
        if "0" in shape and rows and shape == re.sub(r"\d+", "0", _cell(rows[0], place)):
            raise InputError(f"{where}: {name} looks like a value, and not like a column's name", no_header)
        columns[name] = place
    for row in rows:
        if stray := [cell for place, cell in enumerate(row.cells) if cell and not _cell(header, place)]:
            fix = f"name it in the header, line {header.line}; or write 0.1 for 0,1; or quote a value with a comma"
            raise InputError(f"{file}:{row.line}: {stray[0][:60]!r} stands in a column that has no name", fix)
        if all(_cell(row, place) == name for name, place in columns.items()):
            raise InputError(f"{file}:{row.line}: the header comes again", "delete this line")
        if row.cells[0].startswith("# "):
            raise InputError(f"{file}:{row.line}: a comment among the rows", "delete it, or move it above the header")
    return columns


def _settle_numbers(file: str, rows: list[_Row], place: int, delimiter: str) -> Iterator[InputError]:
    """Gives a column's decimal commas their points, and yields what the user should know of its numbers.

    A spreadsheet takes semicolons where the comma is the decimal mark. Elsewhere `0,1` may as well be two GPUs.
    """
    cells = [(row, cell) for row in rows if (cell := _cell(row, place))]
    commas = [(row, cell) for row, cell in cells if _WITH_COMMA.fullmatch(cell)]
    grouped = [(row, cell) for row, cell in cells if _GROUPED.fullmatch(cell)]
    only_numbers = all(
        _WITH_COMMA.fullmatch(cell) or re.fullmatch(r"[-+]?\d+([eE][-+]?\d+)?", cell) for _, cell in cells
    )
    sure = [(row, cell) for row, cell in commas if not _GROUPED.fullmatch(cell)]
    if delimiter == ";" and only_numbers and sure:
        for row, cell in commas:
            row.cells[place] = cell.replace(",", ".")
        row, cell = sure[0]
        problem = f"{file}:{row.line}: {cell} is read as {row.cells[place]}, and so are its column's other commas"
        yield InputError(problem, "if they are no decimal commas, save the sheet with tabs")
        return
    doubtful = [each for each in grouped if delimiter == ";" or not re.fullmatch(r"[-+]?\d+\.\d+", each[1])]
    for row, cell in [*commas, *doubtful][:1]:
        fix = "if it is a number, write it with a decimal point, and no mark between thousands"
        yield InputError(f"{file}:{row.line}: {cell} reaches the job as it is written", fix)


class _SheetKind(fields.PathKind):
    def read(self, node: Node, key: str, problems: Problems) -> Value | None:
        if not (found := super().read(node, key, problems)):
            return None
        sheet: Sheet = found.value
        kept = {"path": sheet.path, "columns": list(sheet.columns), "rows": list(map(list, sheet.rows))}
        return found._replace(written=kept)


SHEET = _SheetKind(_parse, {"type": ["string", "object"]})
