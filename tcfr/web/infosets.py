"""Any game's infosets as a tree that can be searched."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from typing import Any, TypeAlias

from tcfr.errors import PolicyError
from tcfr.report.views import Query, view_for
from tcfr.runs.solution import Solution

Infoset: TypeAlias = tuple[int, str]  # its player, and its key
_PAGE = 100
_MOST_LISTED = 400_000


def _extends(key: str, earlier: str) -> bool:
    is_cut_number = earlier[-1:].isdigit() and key[len(earlier) : len(earlier) + 1].isdigit()
    return key.startswith(earlier) and not is_cut_number


class InfosetPages:
    """An infoset hangs from the longest of its player's keys that its own begins with.

    A checkpoint holds no parents, but with most games' names that is the player's decision before.
    """

    def __init__(self, solution: Solution) -> None:
        self._solution, self._policy = solution, solution.policy

    @cached_property
    def _listed(self) -> list[Infoset] | None:
        """None if there are too many."""
        players = range(self._policy.num_players)
        try:
            every = ((player, key) for player in players for key in self._policy.infosets(player))
            found = list(islice(every, _MOST_LISTED))
        except PolicyError:
            return None
        return found if len(found) < _MOST_LISTED else None

    @cached_property
    def _children(self) -> dict[Infoset | None, list[Infoset]]:
        parents, above = dict[Infoset, Infoset | None](), list[Infoset]()
        for player, key in sorted(self._listed or ()):
            while above and not (above[-1][0] == player and key.startswith(above[-1][1])):
                above.pop()
            parents[player, key] = next((a for a in above[::-1] if _extends(key, a[1])), None)
            above.append((player, key))
        children = defaultdict(list)
        for infoset in self._listed or ():
            children[parents[infoset]].append(infoset)
        return dict(children)

    def node(self, query: Mapping[str, str]) -> dict[str, Any]:
        search, parent, skipped = (
            query.get("search", "").strip(),
            query.get("parent"),
            query.get("skip", "0"),
        )
        if not (skipped.isdecimal() and query.get("player", "0").isdecimal()):
            raise PolicyError("skip and player must be whole numbers.")
        found: Sequence[Infoset]
        if self._listed is None:
            items = list(islice(self._looked_up(search if parent is None else parent), 10 * _PAGE))
            return {"kind": "infosets", "is_listed": False, "items": items, "count": len(items)}
        if parent is not None:
            found = self._children.get((int(query.get("player", "0")), parent), [])
        elif words := search.casefold().split():
            found = [i for i in self._listed if all(word in i[1].casefold() for word in words)]
            found.sort(key=lambda infoset: (search not in infoset[1], len(infoset[1])))
        else:
            found = self._children.get(None, [])
        items = [
            {"player": player, "key": key, "strategy": list(self._policy.at(player, key).items())}
            | {"children": len(self._children.get((player, key), ()))}
            for player, key in found[int(skipped) : int(skipped) + _PAGE]
        ]
        return {"kind": "infosets", "is_listed": True, "items": items, "count": len(found)}

    def _looked_up(self, name: str) -> Iterator[dict[str, Any]]:
        """What `tcfr show` lists for a name; or for none, the openings."""
        view, by_infoset = view_for(self._policy.family), defaultdict(list)
        where = name or ("" if self._policy.family == "public" else None)
        for record in islice(view.records(self._solution, Query(where, None, _PAGE)), 100 * _PAGE):
            action, figure = list(record.values())[-2:]
            by_infoset[record.get("player"), record.get("infoset", name)].append((action, figure))
        for (player, key), strategy in by_infoset.items():
            yield {"player": player, "key": key, "strategy": strategy, "children": 0}
