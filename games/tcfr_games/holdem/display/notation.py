"""How tables and plots quote the figures that `HoldemGame` gives a solution."""

from tcfr.report.notation import Notation

HOLDEM = Notation(
    unit="chips",
    percent_detail="exploitability_pct_pot",
    percent_of="pot",
    share_columns={"equity": "equity", "first action": "first_action_by_size"},
    batch_only=("first_action_by_size",),
)
