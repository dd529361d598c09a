"""Reading tables as people save them, and writing tables that spreadsheets open safely."""

import csv
import difflib
import io
import itertools
import re
import warnings
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import bs4
import pandas as pd

from fundus_jax.errors import InputError, MissingColumnError, first_few
from fundus_jax.files import replacing

MAX_BYTES = 200_000_000
MAX_TITLE_ROWS = 50
DELIMITERS = ",;\t|"
# A cell that a spreadsheet would run as a formula. A negative number is none.
FORMULA = re.compile(r"^(?=[=+@\t\r]|-(?![\d.]*$))")

RENAMING_ADVICE = "Name the one that holds '{name}' with --config.data.columns.{name}=\"{guess}\"."

Rows = list[list[str]]


def read_table(
    path: Path,
    headers: Mapping[str, str],
    required: Iterable[str] = ("image",),
    first_column: str = "",
    advice: str = RENAMING_ADVICE,
) -> pd.DataFrame:
    """The columns that `headers` finds, as text, indexed by the row's number in the file.

    `headers` maps our name to the user's. The header row is the first that names the first of
    `required`. `first_column` is our name for the leftmost column, whatever its header.
    `advice` ends the message for a column that is missing.
    """
    if not path.is_file():
        raise InputError(f"Cannot find the table {path}.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES // 10**6} MB, the limit for a table.")
    key = _plain(headers[next(iter(required))])
    is_sheet = path.suffix.lower() in (".xlsx", ".xlsm")
    rows = _sheet_rows(path, key) if is_sheet else _text_rows(path, key)
    start = _header_row(rows, key)
    header = rows[start] if start is not None else max(rows[:MAX_TITLE_ROWS], key=len, default=[])
    places = _find_columns(path, header, headers, required, advice)
    if first_column:
        places[first_column] = 0

    width = max(place + 1 for place, cell in enumerate(header) if cell.strip())
    first = rows.index(header) + 1
    body = {
        number: row for number, row in enumerate(rows[first:], first + 1) if "".join(row).strip()
    }
    if not body:
        raise InputError(f"{path} has a header and no rows.")
    long = [number for number, row in body.items() if "".join(row[width:]).strip()]
    if long and not is_sheet:  # in a sheet, such a cell is a remark and shifts no other
        raise InputError(
            f"{path}: rows {first_few(long)} have more cells than the header has names. "
            "Name every column, and put quotes around values that hold the separator."
        )
    columns = {
        name: [row[place].strip() if place < len(row) else "" for row in body.values()]
        for name, place in places.items()
    }
    return pd.DataFrame(columns, pd.Index(list(body), name="row"))


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Text that would start a formula gets a leading apostrophe."""
    text = table.select_dtypes(["object", "string"])
    escaped = {
        name: column.replace(
            {cell: f"'{cell}" for cell in column.dropna().unique() if FORMULA.match(cell)}
        )
        for name, column in text.items()
    }
    with replacing(path) as scratch:
        header = [FORMULA.sub("'", name) for name in table.columns]
        table.assign(**escaped).to_csv(scratch, header=header, index=False)


def unescaped(cells: pd.Series) -> pd.Series:
    """Undoes `write_table`'s apostrophe."""
    escaped = [cell for cell in cells.unique() if cell[:1] == "'" and FORMULA.match(cell[1:])]
    return cells.replace({cell: cell[1:] for cell in escaped})


def _plain(header: str) -> str:
    return re.sub(r"[\s_-]+", "", header).casefold()


def _header_row(rows: Rows, key: str) -> int | None:
    return next(
        (number for number, row in enumerate(rows[:MAX_TITLE_ROWS]) if key in map(_plain, row)),
        None,
    )


def _find_columns(
    path: Path, header: list[str], headers: Mapping[str, str], required: Iterable[str], advice: str
) -> dict[str, int]:
    plain = [_plain(cell) for cell in header]
    for name in required:
        if _plain(headers[name]) not in plain:
            found = [cell.strip() for cell in header if cell.strip()]
            guess = next(
                iter(difflib.get_close_matches(headers[name], found, cutoff=0.4)), "HEADER"
            )
            raise MissingColumnError(
                f"{path} has no column '{headers[name]}'. "
                f"Its columns are: {first_few(found, 30) or 'none'}. "
                + advice.format(name=name, guess=guess)
            )
    if twice := [theirs for theirs in headers.values() if plain.count(_plain(theirs)) > 1]:
        raise InputError(
            f"{path} has more than one column named {first_few(twice)}. Rename all but one."
        )
    return {
        ours: plain.index(_plain(theirs))
        for ours, theirs in headers.items()
        if _plain(theirs) in plain
    }


def _text_rows(path: Path, key: str) -> Rows:
    # In this order, after any byte-order mark. A guess by likelihood can take UTF-8 for the other.
    decoded = bs4.UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"])
    if (text := decoded.unicode_markup) is None or "\0" in text:
        raise InputError(f"{path} is not a text table. Save it as CSV (UTF-8) or as xlsx.")

    def split(delimiter: str) -> Iterable[list[str]]:
        return csv.reader(
            io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True
        )

    def fitness(delimiter: str) -> tuple[bool, int]:
        top = list(itertools.islice(split(delimiter), MAX_TITLE_ROWS))
        return _header_row(top, key) is not None, sum(map(len, top))

    try:
        rows = list(split(max(DELIMITERS, key=fitness)))
    except csv.Error as error:
        raise InputError(
            f"{path} is not a valid CSV file ({error}). Is a quotation mark left open?"
        ) from error
    # A quotation mark left open swallows the rows after it.
    for number, row in enumerate(rows, 1):
        if any(
            re.search(r"\n.*\.(jpe?g|png|tiff?|bmp|dcm)\b", cell, re.IGNORECASE) for cell in row
        ):
            raise InputError(f"{path}: a quotation mark is left open in row {number}.")
    return rows


def _sheet_rows(path: Path, key: str) -> Rows:
    import openpyxl  # slow to import

    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            rows = {}
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # other programs write them wrongly
                rows[sheet.title] = [list(map(_as_shown, row)) for row in sheet.rows]
    except (zipfile.BadZipFile, ValueError, KeyError, SyntaxError) as error:
        raise InputError(f"{path} is not a readable xlsx file: {error}") from error
    tables = [name for name in rows if _header_row(rows[name], key) is not None]
    if len(tables) > 1:
        raise InputError(
            f"{path} lists photographs on several sheets: {first_few(tables)}. Put them on one."
        )
    return rows[next(iter(tables or rows))]


def _as_shown(cell: Any) -> str:
    """Excel keeps an id that shows as 007 as the number 7 with the format 000."""
    if type(cell.value) in (int, float) and cell.value == int(cell.value):
        digits = len(cell.number_format) if re.fullmatch("0+", cell.number_format) else 0
        return str(int(cell.value)).zfill(digits)
    return "" if cell.value is None else str(cell.value)
