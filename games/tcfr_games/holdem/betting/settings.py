"""A spot's keys for amounts and sizes, as rules of betting that count in whole chips."""

from collections.abc import Mapping
from fractions import Fraction
from typing import Any

import numpy as np

from tcfr.errors import GameError, check_not_thousands, whole_number
from tcfr_games.holdem.betting.amounts import plain_amount
from tcfr_games.holdem.betting.conventions import CONVENTIONS
from tcfr_games.holdem.betting.wagers import MAX_CHIPS, STREETS, Rules, parse_share, parse_street

_MOST_PLACES = 6
FINEST_CHIP = Fraction(1, 10**_MOST_PLACES)


def spot_rules(keys: Mapping[str, Any], board_cards: int, chip: Fraction) -> Rules:
    def share(key: str, most: int) -> Fraction | None:
        return None if keys.get(key) is None else parse_share(keys[key], key, most)

    streets = [parse_street(keys.get(name), name, chip) for name in STREETS]
    raises = keys.get("max_raises")
    most = None if raises is None else 1 + whole_number("max_raises", raises, 0, 1000)
    convention = str(keys.get("convention") or "tcfr").strip().lower()
    if convention not in CONVENTIONS:
        raise GameError(f"convention must be {' or '.join(CONVENTIONS)}, not {convention!r:.40}.")
    return CONVENTIONS[convention](
        tuple(street._replace(most_wagers=most) for street in streets[board_cards - 3 :]),
        _in_chips("pot", keys["pot"], chip, 1),
        (_in_chips("stack", keys["stack"], chip, 0),) * 2,
        _in_chips("min_bet", keys["min_bet"], chip, 1) if "min_bet" in keys else 1,
        share("all_in_threshold", 1),
        share("add_all_in", 100),
        merge=share("merge_sizes", 1),
        wagered=_in_chips("wagered", keys.get("wagered", 0), chip, 0),
        chips_in_one=max(int(1 / chip), 1),
    )


def _exactly(amount: object) -> Fraction | None:
    """As it is written in decimals; None if it is no finite number."""
    is_number = isinstance(amount, int | float | np.integer | np.floating | Fraction)
    if not is_number or isinstance(amount, bool) or not abs(amount) < 1e30:  # type: ignore[arg-type]
        return None
    return Fraction(str(amount if isinstance(amount, np.float32) else plain_amount(amount)))


def smallest_amount(given: object, *amounts: object) -> Fraction:
    """The smallest amount. By default it is 1 if all `amounts` are whole, and else a hundredth."""
    if given is None:
        exact = [each for each in map(_exactly, amounts) if each is not None]
        chips = [Fraction(1, 10**places) for places in (0, *range(2, _MOST_PLACES + 1))]
        return next((c for c in chips if all(each % c == 0 for each in exact)), chips[1])
    if (chip := _exactly(given)) is None or chip <= 0 or chip % FINEST_CHIP:
        raise GameError(f"chip must be a number over 0, such as 0.01, not {given!r:.40}.")
    return chip


def _in_chips(name: str, amount: object, chip: Fraction, least: int) -> int:
    check_not_thousands(name, amount, GameError)
    if isinstance(amount, str):
        raise GameError(f"{name} must be a number, with no quotes or unit, not {amount!r:.40}.")
    count = None if (exact := _exactly(amount)) is None else exact / chip
    if count is None or count % 1 or not least <= count <= MAX_CHIPS:
        low, high, step = (f"{plain_amount(n * chip):,}" for n in (least, MAX_CHIPS, 1))
        by = f" in steps of {step}" * (count is not None and count % 1 != 0)
        raise GameError(f"{name} must be a number from {low} to {high}{by}, not {amount!r:.40}.")
    return int(count)
