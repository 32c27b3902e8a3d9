"""Write the strategies of a run as one table, in CSV or JSON."""

import json
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, TextIO

from tcfr.errors import PolicyError, RunError
from tcfr.runs.solution import Solution
from tcfr.runs.tables import position, write_csv
from tcfr.runs.views import Query, view_for

FORMATS = ("csv", "json")


def export(solutions: Sequence[Solution], query: Query, kind: str, file: TextIO) -> set[str]:
    """Stream the records to `file`. Returns notes on what was left out."""
    notes: set[str] = set()
    families: set[str] = set()

    def records() -> Iterator[dict[str, Any]]:
        for solution in solutions:
            families.add(family := solution.policy.family)
            if len(families) > 1:
                raise RunError("The batch mixes kinds of game, whose columns differ. Use --row.")
            view = view_for(family)
            place = position(solution)
            try:
                notes.update(filter(None, [view.left_out(solution, query)]))
                yield from (place | record for record in view.records(solution, query))
            except PolicyError as error:
                row = "" if solution.row is None else f"Row {solution.row}: "
                raise PolicyError(f"{row}{error}") from None

    rest = records()
    first = [record for record in [next(rest, None)] if record]  # a mistake shows before any output
    if kind == "json":
        file.write("[")
        for index, record in enumerate(chain(first, rest)):
            file.write(("," if index else "") + "\n" + json.dumps(record))
        file.write("\n]\n")
    elif first:
        write_csv(file, chain(first, rest), list(first[0]))
    return notes
