"""A `CardTree` as a compiled game, which can be planned for before any hand is ranked."""

from functools import cached_property

from tcfr.form.layout import Floats, Indices
from tcfr.form.range_game import FormShape, RangeGame
from tcfr.form.range_layout.hands import RankedForm
from tcfr.form.range_layout.sizes import RangeSizes, least_sizes
from tcfr.form.ranges import RangeForm
from tcfr_games.holdem.spot.card_tree import CardTree
from tcfr_games.holdem.spot.lock_tables import lock_entries
from tcfr_games.holdem.spot.range_form import range_form
from tcfr_games.plain_policies import PLAIN_POLICIES

# Above the distinct hand strengths on nearly any board, in all and among the hands with one card.
MOST_PLACES = RangeSizes(places=144, places_by_card=26)


class CardGame(RangeGame):
    """A stage for each street. Its tables have a column for each hand of a range."""

    named_policies = PLAIN_POLICIES
    names: CardTree
    _opposing: list[Floats]  # per player: the weight that each hand can meet

    def range_form(self) -> RangeForm:
        return range_form(self.names, self._opposing)

    def form_shape(self) -> FormShape:
        spot = self.names
        decisions = tuple(street.decisions for street in spot.tree.streets)
        return FormShape(tuple(map(len, spot.hands)), tuple(map(len, spot.runouts)), decisions)

    def live_hands(self) -> list[list[Indices]]:
        stages = range(self.num_stages)
        return [[self.names.live_counts(player, stage) for stage in stages] for player in (0, 1)]

    @cached_property
    def lock_entries(self) -> int:
        return lock_entries(self.names)

    def _least_sizes(self, gathers: bool) -> RangeSizes:
        if not self.has_boards:
            return super()._least_sizes(gathers)
        # Locks on every board may not fit in memory, which these sizes are needed to find out.
        form = range_form(self.names, self._opposing, lists_locks=False)
        return least_sizes(RankedForm(form, {}), self.showdown, gathers)
