"""Read a text file that a user wrote, and write one whole or not at all."""

import csv
import io
import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TextIO

from tcfr.errors import RunError, TcfrError

MAX_BYTES = 64_000_000
_DELIMITERS = ",;\t|"
_TITLE_ROWS = 20  # the most that may stand above a header
LOCAL_PATH = "a local path, not a URL (mount a bucket as a folder, or copy to it afterwards)"


def is_url(given: object) -> bool:
    """One slash is enough, since `Path` makes `gs:/bucket` of `gs://bucket`."""
    return re.match(r"\s*[A-Za-z][A-Za-z0-9+.-]+:/", str(given)) is not None


def as_path(given: object, error: type[TcfrError]) -> Path:
    """A path that a user gave, with `~` expanded where it names a home folder."""
    text = os.fspath(given) if isinstance(given, str | os.PathLike) else None
    if not isinstance(text, str) or not text or "\0" in text:
        raise error(f"{given!r:.80} is not a path.")
    if is_url(text):
        raise error(f"{text} must be {LOCAL_PATH}.")
    return Path(os.path.expanduser(text))  # noqa: PTH111  (Path's own raises on an unknown user)


def read_text(path: Path, error: type[TcfrError]) -> str:
    """The text of a UTF-8 or UTF-16 file, with or without a byte-order mark, with `\\n` ends."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise error(f"{path} is larger than the limit of {MAX_BYTES // 10**6} MB.")
        text = data.decode(json.detect_encoding(data))
    except OSError as cause:
        raise error(f"Cannot read {path}: {cause.strerror}.") from None
    except UnicodeDecodeError as cause:
        line = cause.object.count(b"\n", 0, cause.start) + 1
        raise error(f"{path}, line {line}: not UTF-8 or UTF-16 text. Save it as UTF-8.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


class Row(NamedTuple):
    line: int
    cells: list[str]


class Sheet(NamedTuple):
    delimiter: str
    rows: list[Row]  # from the header on


def read_rows(
    text: str, delimiter: str, path: Path | None = None, error: type[TcfrError] = TcfrError
) -> Iterator[Row]:
    """The rows of CSV text, less blanks and comments. With no `path`, a fault just ends them."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            # A label such as #1 begins no comment: that is alone in its row, or has several words.
            first = "".join(cells[:1])
            is_comment = first[:1] == "#" and (not any(cells[1:]) or len(first.split()) > 2)
            if any(cells) and not is_comment:
                yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as cause:
        if path:
            raise error(f"{path}, line {line}: {cause}. Is a quote left open?") from None


def read_sheet(
    path: Path, error: type[TcfrError], as_header: Callable[[list[str]], float]
) -> Sheet:
    """A CSV file. Its header and its delimiter are the first that `as_header` scores highest."""
    text = read_text(path, error)
    candidates = [
        (as_header(cells), -line, -rank)
        for rank, delimiter in enumerate(_DELIMITERS)
        for line, cells in islice(read_rows(text, delimiter), _TITLE_ROWS + 1)
    ]
    if not candidates:
        raise error(f"{path} holds no table.")
    _, line, rank = max(candidates)
    rows = read_rows(text, _DELIMITERS[-rank], path, error)
    return Sheet(_DELIMITERS[-rank], [row for row in rows if row.line >= -line])


def read_number(cell: str, delimiter: str, error: type[TcfrError]) -> int | float | None:
    """A cell's number, with a decimal point or comma; None if it holds something else."""
    text = re.sub(r"(?<=\d)[\s'](?=\d{3}\b)", "", cell).replace("\u2212", "-")
    # A point is taken as decimal in a file of commas, where nobody groups thousands with it.
    if re.fullmatch(rf"[+-]?[1-9]\d{{0,2}}[,{'.' * (delimiter == ';')}]\d{{3}}", text):
        raise error(
            f"{cell} could be thousands or a decimal. Write thousands with no separator, or a "
            "decimal with other than three places."
        )
    for group, point in (",.", ".,"):
        if re.fullmatch(rf"[+-]?\d{{1,3}}([{group}]\d{{3}})+([{group}]\d{{3}}|[{point}]\d+)", text):
            text = text.replace(group, "")
    if re.fullmatch(r"[+-]?\d{1,18}", text):
        return int(text)
    is_decimal = re.fullmatch(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?", text)
    return float(text.replace(",", ".")) if is_decimal else None


@contextmanager
def replacing_path(path: Path) -> Iterator[Path]:
    """Where to write a file that takes the place of `path` once it is complete."""
    path = as_path(path, RunError)
    partial = path.parent / f".{path.name}.partial"
    try:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            yield partial
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise RunError(f"Cannot write {path}: {error.strerror}.") from None


@contextmanager
def replacing(path: Path) -> Iterator[TextIO]:
    with replacing_path(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        yield file


def cache_folder(name: str) -> Path:
    """Where tcfr keeps one kind of thing that it can make again."""
    return as_path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", TcfrError) / "tcfr" / name
