"""How tables and plots quote the figures of hold'em's solutions."""

from tcfr.report.notation import Notation
from tcfr_games.holdem.study.board_weights import row_weights

HOLDEM = Notation(
    unit="chips",
    percent_detail="exploitability_pct_pot",
    percent_of="pot",
    share_columns={"equity": "equity", "first action": "first_action_by_size"},
    batch_only=("first_action_by_size",),
    amounts=("value_change",),
    row_weights=row_weights,
)
WHOLE_HANDS = Notation(unit="chips", share_columns={"first action": "first_action"})
PUSH_FOLD = Notation(
    unit="big blinds", share_columns={"pushes and calls": "shares"}, batch_only=("shares",)
)
