// Folds and showdowns, in time linear in the hands.
//
// Down and up are vectors over hands. Here the other player's reach is transposed, so that a vector
// holds one hand at several terminals. A sweep over the hands then keeps a sum of all of them, and
// one for each card: a hand meets all, less those that hold either of its cards.
#pragma once

#include <cstring>

#include "game.h"

namespace tcfr {

// The hands that one outcome leaves, from the weakest.
struct Ranking {
  struct Hand {
    uint16_t index;
    uint8_t cards[2];
  };
  std::vector<Hand> hands[2];
  std::vector<int> ends[2];  // where the hands of each strength end
  std::vector<int> dead[2];  // padding too

  void rank(const Game& game, const Stage& stage, int outcome) {
    const int16_t* places[2];
    int strengths = 0;
    for (int player : {0, 1}) {
      int count = game.ranges[player].hands;
      places[player] = &stage.places[player][int64_t(stage.board[outcome]) * count];
      strengths = std::max(strengths, *std::max_element(places[player], places[player] + count) + 1);
    }
    uint64_t dealt = 0;
    for (int card : {stage.dealt[2 * outcome], stage.dealt[2 * outcome + 1]}) {
      dealt |= card < 0 ? 0 : uint64_t(1) << card;
    }
    for (int player : {0, 1}) sort(player, game.ranges[player], places[player], strengths, dealt);
  }

 private:
  void sort(int player, const Range& range, const int16_t* places, int strengths, uint64_t dealt) {
    auto is_live = [&](int hand) {
      return hand < range.hands &&
             !((dealt >> range.cards[2 * hand] | dealt >> range.cards[2 * hand + 1]) & 1);
    };
    std::vector<int>& next = ends[player];
    next.assign(strengths, 0);
    dead[player].clear();
    for (int hand = 0; hand < range.padded; ++hand) {
      is_live(hand) ? void(++next[places[hand]]) : dead[player].push_back(hand);
    }
    int count = 0;
    for (int& place : next) count += std::exchange(place, count);
    hands[player].resize(count);
    // In strides, so that neighbours seldom share a card, and wait for each other's sum.
    for (int offset = 0; offset < kRun; ++offset) {
      for (int hand = offset; hand < range.hands; hand += kRun) {
        if (!is_live(hand)) continue;
        Hand found{uint16_t(hand), {uint8_t(range.cards[2 * hand]), uint8_t(range.cards[2 * hand + 1])}};
        hands[player][next[places[hand]]++] = found;
      }
    }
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
  static constexpr int kColumns = 16;  // of a whole sweep

  explicit Sweeper(int padded) : reach_(padded + 1), sums_(padded) {}

  // Adds the values of up to kColumns terminals. `is_live` is 1 or 0 for each of the player's hands.
  void sweep(const Game& game, const Ranking& ranking, int player, const V* is_live,
             const Column<Real>* columns, int count, bool has_showdowns) {
    Task task{game.ranges[player], game.ranges[1 - player], ranking, player, is_live, columns, count};
    if constexpr (kVectors > 1) {
      if (count <= kColumns / 2) return run<kVectors / 2>(task, has_showdowns);
    }
    run<kVectors>(task, has_showdowns);
  }

 private:
  static constexpr int kVectors = kColumns / kLanes;

  struct Task {
    const Range &own, &other;
    const Ranking& ranking;
    int player;
    const V* is_live;
    const Column<Real>* columns;
    int count;
  };

  struct Wide {
    V parts[kVectors];
  };

  template <int n>
  void run(const Task& task, bool has_showdowns) {
    for (int part = 0; part * kLanes < task.count; ++part) transpose_in(task, part);
    std::memset(static_cast<void*>(by_card_), 0, sizeof by_card_);
    has_showdowns ? sum_by_strength<n>(task) : sum<n>(task);
    for (int part = 0; part * kLanes < task.count; ++part) {
      has_showdowns ? transpose_out<true>(task, part) : transpose_out<false>(task, part);
    }
  }

  void transpose_in(const Task& task, int part) {
    const V* rows[kLanes];
    for (int lane = 0; lane < kLanes; ++lane) {
      rows[lane] = task.columns[std::min(part * kLanes + lane, task.count - 1)].reach;
    }
    Wide* reach = reach_.data();
    for (int block = 0, blocks = task.other.padded / kLanes; block < blocks; ++block) {
      V square[kLanes];
#pragma GCC unroll 16
      for (int lane = 0; lane < kLanes; ++lane) square[lane] = rows[lane][block];
      transpose(square);
#pragma GCC unroll 16
      for (int lane = 0; lane < kLanes; ++lane) reach[block * kLanes + lane].parts[part] = square[lane];
    }
    reach[task.other.padded].parts[part] = V{};
  }

  template <int n>
  ALWAYS_INLINE void add(const Wide* reach, const Ranking::Hand& hand, Wide& all) {
    Wide &first = by_card_[hand.cards[0]], &second = by_card_[hand.cards[1]];
#pragma GCC unroll 8
    for (int part = 0; part < n; ++part) {
      V more = reach[hand.index].parts[part];
      all.parts[part] += more, first.parts[part] += more, second.parts[part] += more;
    }
  }

  template <int n>
  void sum(const Task& task) {
    Wide all{};
    const Wide* reach = reach_.data();
    for (const Ranking::Hand& hand : task.ranking.hands[1 - task.player]) add<n>(reach, hand, all);
    all_ = all;
  }

  // Also leaves in `sums_` twice the reach that each hand beats, plus the reach that it ties with.
  template <int n>
  void sum_by_strength(const Task& task) {
    const Ranking& ranking = task.ranking;
    const Ranking::Hand *own = ranking.hands[task.player].data(), *other = ranking.hands[1 - task.player].data();
    const int *own_ends = ranking.ends[task.player].data(), *other_ends = ranking.ends[1 - task.player].data();
    const Wide* reach = reach_.data();
    Wide all{}, *sums = sums_.data();
    auto met = [&](const Ranking::Hand& hand, int part) {
      return all.parts[part] - by_card_[hand.cards[0]].parts[part] - by_card_[hand.cards[1]].parts[part];
    };
    for (int place = 0, places = ranking.ends[0].size(), first = 0, added = 0; place < places; ++place) {
      int end = own_ends[place];
      for (int i = first; i < end; ++i) {
#pragma GCC unroll 8
        for (int part = 0; part < n; ++part) sums[own[i].index].parts[part] = met(own[i], part);
      }
      for (; added < other_ends[place]; ++added) add<n>(reach, other[added], all);
      for (; first < end; ++first) {
#pragma GCC unroll 8
        for (int part = 0; part < n; ++part) sums[own[first].index].parts[part] += met(own[first], part);
      }
    }
    for (int hand : ranking.dead[task.player]) sums[hand] = Wide{};
    all_ = all;
  }

  template <bool has_showdowns>
  void transpose_out(const Task& task, int part) {
    const int lanes = std::min(kLanes, task.count - part * kLanes);
    V fold{}, showdown{}, *rows[kLanes] = {};
    for (int lane = 0; lane < lanes; ++lane) {
      const Column<Real>& column = task.columns[part * kLanes + lane];
      fold[lane] = column.fold, showdown[lane] = column.showdown, rows[lane] = column.values;
    }
    const V all = all_.parts[part];
    const Wide *reach = reach_.data(), *sums = sums_.data();
    const int16_t* cards = task.own.cards.data();
    const int* same = task.own.same.data();
    for (int block = 0, blocks = task.own.padded / kLanes; block < blocks; ++block) {
      V square[kLanes];
#pragma GCC unroll 16
      for (int lane = 0; lane < kLanes; ++lane) {
        int hand = block * kLanes + lane;
        // The other's hand with the same cards has been taken off twice. In a showdown that cancels.
        V met = all - by_card_[cards[2 * hand]].parts[part] - by_card_[cards[2 * hand + 1]].parts[part];
        square[lane] = fold * (met + reach[same[hand]].parts[part]);
        if (has_showdowns) square[lane] += showdown * (sums[hand].parts[part] - met);
      }
      transpose(square);
      V is_live = task.is_live[block];
#pragma GCC unroll 16
      for (int lane = 0; lane < kLanes; ++lane) {
        if (lane < lanes) rows[lane][block] += square[lane] * is_live;
      }
    }
  }

  std::vector<Wide> reach_, sums_;  // by hand: the other's, and the player's
  Wide all_, by_card_[kCards];
};

}  // namespace tcfr
