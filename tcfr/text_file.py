"""Read a text file that a user wrote."""

import json
from pathlib import Path

from tcfr.errors import TcfrError

MAX_BYTES = 64_000_000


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
