// Folds and showdowns, in time linear in the hands.
//
// Down and up are vectors over hands. Here the other player's reach is transposed, so that a vector
// holds one hand at several terminals. A sweep over the hands then keeps a sum of all of them, and
// one for each card: a hand meets all, less those that hold either of its cards.
#pragma once

#include "game.h"
#include "prefetch.h"

namespace tcfr {

// The hands that one outcome leaves, from the weakest.
struct Ranking {
  std::vector<Hand> hands[2];  // the dead come last, and padding with them
  std::vector<int> ends[2];    // where the hands of each strength end, and then the dead
  int places;

  Span<Hand> live(int player) const { return {hands[player].data(), ends[player][places - 1]}; }
  Span<Hand> dead(int player) const {
    return {live(player).end(), ends[player][places] - live(player).size};
  }

  void rank(const Game& game, const Stage& stage, int outcome) {
    uint64_t dealt = kPadding;
    for (int card : {stage.dealt[2 * outcome], stage.dealt[2 * outcome + 1]}) {
      dealt |= card < 0 ? 0 : uint64_t(1) << card;
    }
    places = stage.num_places;
    for (int player : {0, 1}) {
      const Range& range = game.ranges[player];
      sort(player, range, &stage.places[player][int64_t(stage.board[outcome]) * range.hands],
           dealt);
    }
  }

 private:
  void sort(int player, const Range& range, const int16_t* place_of, uint64_t dealt) {
    int16_t keys[kMostHands + kRun];
    const int count = range.padded, last = places;
    std::copy_n(place_of, range.hands, keys);
    std::fill(keys + range.hands, keys + count, 0);
    ends[player].assign(last + 1, 0), hands[player].resize(count);
    int* next = ends[player].data();
    const uint64_t* masks = range.masks.data();
    const Hand* mixed = range.mixed.data();
    Hand* sorted = hands[player].data();
    for (int i = 0; i < count; ++i) {
      int hand = mixed[i].index, key = keys[hand];
      ++next[keys[hand] = masks[hand] & dealt ? last : key];
    }
    for (int place = 0, before = 0; place <= last; ++place)
      before += std::exchange(next[place], before);
    for (int i = 0; i < count; ++i) sorted[next[keys[mixed[i].index]]++] = mixed[i];
  }
};

// One terminal that waits for a sweep.
template <class Real>
struct Column {
  const Vector<Real>* reach;  // the other player's
  Vector<Real>* values;       // the row that it is added to
  Real fold, showdown;
};

template <class Real>
class Sweeper {
  using V = Vector<Real>;

 public:
  Sweeper(const Game& game, const Ranking& ranking, Prefetcher& prefetcher)
      : game_(game),
        ranking_(ranking),
        prefetcher_(prefetcher),
        reach_(game.widest + 1),
        beaten_(game.widest) {}

  // Adds the values of up to kLanes terminals. `is_live` is 1 or 0 for each of the player's hands.
  void sweep(int player, const V* is_live, Span<Column<Real>> columns, bool has_showdowns) {
    transpose_in(game_.ranges[1 - player], columns);
    std::fill_n(by_card_, kCards, V{});
    if (has_showdowns) {
      transpose_out<true>(game_.ranges[player], is_live, columns, sum_by_strength(player));
    } else {
      transpose_out<false>(game_.ranges[player], is_live, columns, sum(player));
    }
  }

 private:
  void transpose_in(const Range& other, Span<Column<Real>> columns) {
    const V* rows[kLanes];
    for (int lane = 0; lane < kLanes; ++lane)
      rows[lane] = columns[lane < columns.size ? lane : 0].reach;
    V* reach = reach_.data();
    for (int block = 0, blocks = other.padded / kLanes; block < blocks; ++block) {
      V square[kLanes];
#pragma GCC unroll 16
      for (int lane = 0; lane < kLanes; ++lane) square[lane] = rows[lane][block];
      transpose(square);
#pragma GCC unroll 16
      for (int lane = 0; lane < kLanes; ++lane) reach[block * kLanes + lane] = square[lane];
      prefetcher_.fetch(2);
    }
    reach[other.padded] = V{};
  }

  ALWAYS_INLINE void add(V reach, Hand hand, V& all) {
    all += reach, by_card_[hand.cards[0]] += reach, by_card_[hand.cards[1]] += reach;
  }

  // Sums the other player's reach by card, and returns it all.
  V sum(int player) {
    V all{};
    for (Hand hand : ranking_.live(1 - player)) add(reach_[hand.index], hand, all);
    return all;
  }

  // The same, from the weakest hand. On the way it finds `beaten_`.
  V sum_by_strength(int player) {
    const Hand *own = ranking_.hands[player].data(), *other = ranking_.hands[1 - player].data();
    const int *own_ends = ranking_.ends[player].data(),
              *other_ends = ranking_.ends[1 - player].data();
    V all{};
    auto met = [&](Hand hand) { return all - by_card_[hand.cards[0]] - by_card_[hand.cards[1]]; };
    for (int place = 0, first = 0, added = 0; place < ranking_.places; ++place) {
      for (int i = first; i < own_ends[place]; ++i) beaten_[own[i].index] = met(own[i]);
      for (; added < other_ends[place]; ++added) add(reach_[other[added].index], other[added], all);
      for (; first < own_ends[place]; ++first) beaten_[own[first].index] += met(own[first]);
    }
    for (Hand hand : ranking_.dead(player)) beaten_[hand.index] = V{};
    return all;
  }

  template <bool has_showdowns>
  void transpose_out(const Range& own, const V* is_live, Span<Column<Real>> columns, V all) {
    V fold{}, showdown{}, *rows[kLanes] = {};
    for (int lane = 0; lane < columns.size; ++lane) {
      fold[lane] = columns[lane].fold, showdown[lane] = columns[lane].showdown,
      rows[lane] = columns[lane].values;
    }
    for (int block = 0, blocks = own.padded / kLanes; block < blocks; ++block) {
      V square[kLanes];
#pragma GCC unroll 16
      for (int lane = 0; lane < kLanes; ++lane) {
        const size_t hand = size_t(block) * kLanes + lane;
        // The other's hand with the same cards has been taken off twice. In a showdown that
        // cancels.
        V met = all - by_card_[own.cards[2 * hand]] - by_card_[own.cards[2 * hand + 1]];
        square[lane] = fold * (met + reach_[own.same[hand]]);
        if (has_showdowns) square[lane] += showdown * (beaten_[hand] - met);
      }
      transpose(square);
#pragma GCC unroll 16
      for (int lane = 0; lane < kLanes; ++lane) {
        if (lane < columns.size) rows[lane][block] += square[lane] * is_live[block];
      }
      prefetcher_.fetch(4);
    }
  }

  const Game& game_;
  const Ranking& ranking_;
  Prefetcher& prefetcher_;
  std::vector<V> reach_;   // by the other player's hand
  std::vector<V> beaten_;  // by the player's: twice the reach that it beats, plus what it ties with
  V by_card_[kCards];
};

}  // namespace tcfr
