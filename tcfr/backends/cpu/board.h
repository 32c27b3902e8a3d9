// The hands that one board leaves live. Its rows have a column for each of those, and no others.
#pragma once

#include "game.h"

namespace tcfr {

// One player's live hands, in the order of their range.
template <class Real>
class LiveHands {
  using V = Vector<Real>;

 public:
  explicit LiveHands(const Range& range) : by_strength(range.hands), range_(range) {}

  int count = 0, blocks = 0;  // the vectors in a row, padding included
  const int16_t* hand_at;     // by column
  std::vector<Hand> by_strength;
  Span<int16_t> ends;

  void select(const Boards& boards, int64_t board, int places) {
    const int64_t padded = range_.padded;
    hand_at = &boards.hand_at[board * padded], before_ = &boards.before[board * (padded + 1)];
    count = before_[padded], blocks = in_runs(count) / kLanes;
    ends = {&boards.ends[board * places], places};
    const int16_t *columns = &boards.by_strength[board * padded], *cards = range_.cards.data;
    Hand* sorted = by_strength.data();
    for (int i = 0, all = count; i < all; ++i) {
      const int column = columns[i], hand = hand_at[column];
      sorted[i].index = column, __builtin_memcpy(sorted[i].cards, cards + 2 * hand, 4);
    }
  }

  int column_of(int hand, int if_dead) const {
    const int column = before_[hand];
    return before_[hand + 1] > column ? column : if_dead;
  }

  // From a row of the whole range. `row` needs room for a vector more than that.
  void pack(const V* whole, V* row) const {
    Real* numbers = reinterpret_cast<Real*>(row);
    const int16_t *before = before_, *hands = hand_at;
    for (int first = 0, padded = range_.padded; first < padded; first += kLanes) {
      const int column = before[first];
      store(numbers + column, shuffled(*whole++, load<Real>(hands + column)));
    }
    for (int column = count; column < blocks * kLanes; column += kLanes)
      store(numbers + column, V{});
  }

  // Adds `row`, `times` over, to a row of the whole range.
  void unpack(const V* row, V* whole, Real times = 1) const {
    const Real* numbers = reinterpret_cast<const Real*>(row);
    for (const int16_t *at = before_, *end = at + range_.padded; at < end; at += kLanes) {
      V packed;
      __builtin_memcpy(&packed, numbers + *at, sizeof packed);
      const Lanes<Real> columns = load<Real>(at);
      *whole++ += load<Real>(at + 1) > columns ? times * shuffled(packed, columns - *at) : V{};
    }
  }

 private:
  ALWAYS_INLINE static void store(Real* at, V numbers) {
    __builtin_memcpy(at, &numbers, sizeof numbers);
  }

  const Range& range_;
  const int16_t* before_;
};

}  // namespace tcfr
