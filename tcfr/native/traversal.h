// One player's pass through one outcome of a stage and all that follows it. Start reading here.
//
// A row has a number for each hand. The tree is taken a subtree at a time, so that its rows stay in
// the cache, and each table is streamed once. What the other player never reaches is not swept.
#pragma once

#include <memory>

#include "decision.h"
#include "payoff.h"

namespace tcfr {

enum Goal { kUpdate, kBestResponse, kValues };

// One game's tables of all kinds.
struct Storage {
  char* bytes;
  bool is_compressed, is_predictive;

  template <class Format>
  Table<Format> table(const Game& game, Kind kind, int64_t start, int player) const {
    bool is_there = kind != kPredictions || is_predictive;
    Format* entries =
        is_there ? reinterpret_cast<Format*>(bytes) + (kind * game.entries + start) / kLanes
                 : nullptr;
    return {entries, game.ranges[player].padded / kLanes};
  }

  // Calls `function` with one kind of the table that begins at `start`.
  template <class Function>
  void with_table(const Game& game, Kind kind, int64_t start, int player, Function function) const {
    if (!is_compressed) return function(table<Float32>(game, kind, start, player));
    if (kind == kAverages) return function(table<Float16>(game, kind, start, player));
    function(table<BFloat16>(game, kind, start, player));
  }

  // And with all kinds.
  template <class Function>
  void with_tables(const Game& game, int64_t start, int player, Function function) const {
    auto all = [&](auto regrets, auto averages) {
      using Regrets = decltype(regrets);
      using Averages = decltype(averages);
      function(Tables<Regrets, Averages>{table<Regrets>(game, kRegrets, start, player),
                                         table<Regrets>(game, kPredictions, start, player),
                                         table<Averages>(game, kAverages, start, player)});
    };
    is_compressed ? all(BFloat16{}, Float16{}) : all(Float32{}, Float32{});
  }
};

struct Pass {
  Storage storage;
  Kind played;  // the tables that strategies are in proportion to
  Goal goal;
  int player;
  Step step;                     // for an update
  bool counts_winnings = false;  // of the player's own strategy, in a best response
};

// Calls `function(task, thread)` for each task. The tasks' results must not depend on the thread.
void in_parallel(int tasks, int threads, void (*function)(void*, int, int), void* context);

template <class Function>
void in_parallel(int tasks, int threads, Function function) {
  auto call = [](void* context, int task, int thread) {
    (*static_cast<Function*>(context))(task, thread);
  };
  in_parallel(tasks, threads, call, &function);
}

template <class Real>
class Traversal {
  using V = Vector<Real>;
  using Rows = std::vector<V*>;

 public:
  // The first stage shares the outcomes of the second among `threads`.
  Traversal(const Game& game, size_t index, int threads)
      : game_(game),
        stage_(game.stages[index]),
        index_(index),
        width_(game.widest / kLanes),
        sweeper_(game, ranking_, prefetcher_),
        zeros_(width_),
        ignored_(width_),
        is_live_(width_),
        weights_(width_),
        held_(stage_.subtrees.size()) {
    if (index + 1 == game.stages.size()) return;
    next_.resize(index ? 1 : std::max(1, std::min(threads, game.stages[1].outcomes)));
    for (auto& next : next_) next = std::make_unique<Traversal>(game, index + 1, 1);
  }

  // Adds the player's values at the roots to `totals`, `[R, padded]`, for each of the outcomes that
  // this one stands for. `reach` has each player's at the roots; null where there is none.
  //
  // Returns the player's winnings, if they are counted.
  double visit(const Pass& pass, int outcome, V* const* const reach[2], V* totals) {
    begin(pass, outcome, reach);
    const int roots = stage_.subtrees.size();
    const bool is_last = next_.empty();
    int finished = 0;
    for (int root = 0; root < roots; ++root) {
      look_ahead(root);
      down(1 - player_, root);
      queue_terminals(root);
      while (is_last && finished < std::min({root + 1, waiting_[0].root(), waiting_[1].root()})) {
        prepare(finished);
        up(finished++, totals);
      }
    }
    for (bool has_showdowns : {false, true}) sweep(has_showdowns);
    for (int root = finished; root < roots; ++root) {
      prepare(root);
      if (is_last) up(root, totals);
    }
    if (!is_last) {
      deal();
      for (int root = 0; root < roots; ++root) up(root, totals);
    }
    const int32_t* images = &stage_.images[int64_t(outcome) * game_.symmetries];
    return won_ * std::count(images, images + game_.symmetries, 1);
  }

 private:
  static constexpr int64_t kCachedEntries = 1 << 18;  // of one kind, that need no prefetching
  static constexpr size_t kAhead = 3;                 // subtrees

  // Terminals wait until there are enough for a whole sweep.
  struct Queue {
    Column<Real> columns[kLanes];
    int count = 0, first_root = 0;
    int root() const { return count ? first_root : kMost; }
  };

  void begin(const Pass& pass, int outcome, V* const* const reach[2]) {
    pass_ = &pass, player_ = pass.player, won_ = 0;
    const Range& range = game_.ranges[player_];
    blocks_ = range.padded / kLanes;
    if (outcome != outcome_) ranking_.rank(game_, stage_, outcome_ = outcome);
    std::fill(is_live_.begin(), is_live_.end(), splat<V>(1));
    for (const Hand& hand : ranking_.dead(player_)) numbers(is_live_.data())[hand.index] = 0;
    if (pass.counts_winnings) {
      std::copy(range.weights.begin(), range.weights.end(), numbers(weights_.data()));
    }
    for (int player : {0, 1}) {
      reach_[player].assign(stage_.sequences[player], nullptr);
      reach_[player].insert(reach_[player].end(), reach[player],
                            reach[player] + stage_.subtrees.size());
    }
    values_.assign(reach_[player_].size(), nullptr);
    prefetcher_.clear(), foreseen_.clear();
  }

  // Has the tables of the next few subtrees fetched, and the other player's of this one at once.
  void look_ahead(int root) {
    if (game_.entries < kCachedEntries) return;
    auto expect = [&](int player, Kind kind, int later) {
      pass_->storage.with_table(game_, kind, start(player), player, [&](auto table) {
        for (const Decision& decision : stage_.subtrees[later].decisions[player]) {
          prefetcher_.expect(table.row(decision.first),
                             sizeof *table.entries * table.blocks * decision.actions);
        }
      });
    };
    for (size_t later = foreseen_.size(); later < std::min(stage_.subtrees.size(), root + kAhead);
         ++later) {
      bool is_met = reach_[1 - player_][stage_.sequences[1 - player_] + later];
      if (is_met) expect(1 - player_, pass_->played, later);
      foreseen_.push_back(prefetcher_.expected());
      bool reads_own = pass_->goal == kValues || pass_->counts_winnings;
      if ((is_met && reads_own) || pass_->goal == kUpdate) expect(player_, pass_->played, later);
      if (pass_->goal != kUpdate) continue;
      expect(player_, kAverages, later);
      if (pass_->played != kRegrets) expect(player_, kRegrets, later);
    }
    prefetcher_.catch_up(foreseen_[root]);
  }

  // Down: the player's reach of each sequence. Where no hand has any, it stays null.
  void down(int player, int root) {
    bool is_updated = player == player_ && pass_->goal == kUpdate;
    for (const Decision& decision : stage_.subtrees[root].decisions[player]) {
      const V* arriving = reach_[player][decision.parent];
      if (!arriving || (is_updated && !decision.is_followed)) continue;
      V** reach = &reach_[player][decision.first];
      for (int action = 0; action < decision.actions; ++action) reach[action] = new_row(root);
      pass_->storage.with_table(game_, pass_->played, start(player), player, [&](auto weights) {
        descend<Real>(decision, weights, locked(player, decision), arriving, reach, prefetcher_);
      });
      for (int action = 0; action < decision.actions; ++action) {
        if (is_zero(reach[action], game_.ranges[player].padded / kLanes)) reach[action] = nullptr;
      }
    }
  }

  // Payoff: each terminal that the other player reaches is added to the player's last sequence.
  void queue_terminals(int root) {
    for (const Terminal& terminal : stage_.subtrees[root].terminals) {
      const V* reach = reach_[1 - player_][terminal.rows[1 - player_]];
      if (!reach) continue;
      Queue& queue = waiting_[terminal.showdown != 0];
      if (!queue.count) queue.first_root = root;
      queue.columns[queue.count++] = {reach, values_of(terminal.rows[player_], root),
                                      Real(terminal.folds[player_] * stage_.chance),
                                      Real(terminal.showdown * stage_.chance)};
      if (queue.count == kLanes) sweep(terminal.showdown != 0);
    }
  }

  void sweep(bool has_showdowns) {
    Queue& queue = waiting_[has_showdowns];
    if (!queue.count) return;
    sweeper_.sweep(player_, is_live_.data(), {queue.columns, queue.count}, has_showdowns);
    queue.count = 0;
  }

  // Once a subtree's terminals are swept: the player's own down, and what their strategy wins.
  void prepare(int root) {
    if (pass_->goal == kUpdate || pass_->counts_winnings) down(player_, root);
    if (!pass_->counts_winnings) return;
    for_each_row(root, [&](int row) {
      const V *plan = reach_[player_][row], *values = values_[row];
      if (!plan || !values) return;
      V sum{};
      for (int block = 0; block < blocks_; ++block)
        sum += plan[block] * values[block] * weights_[block];
      for (int lane = 0; lane < kLanes; ++lane) won_ += sum[lane];
    });
  }

  // A public deal pays what the next stage is worth. The sums are in one order on any threads.
  void deal() {
    const std::vector<int>& outcomes = game_.stages[index_ + 1].by_parent[outcome_];
    const int tasks = outcomes.size(), exits = stage_.exits[0].size;
    Rows reach[2];
    for (int player : {0, 1}) {
      for (int row : stage_.exits[player]) reach[player].push_back(reach_[player][row]);
    }
    V* const* const both[] = {reach[0].data(), reach[1].data()};
    const size_t size = size_t(exits) * blocks_, parts = index_ ? 1 : tasks;
    continuation_.assign(parts * size, V{});
    std::vector<double> won(tasks);
    in_parallel(tasks, next_.size(), [&](int task, int thread) {
      won[task] = next_[thread]->visit(*pass_, outcomes[task], both,
                                       continuation_.data() + task % parts * size);
    });
    for (double part : won) won_ += part;
    for (int exit = 0; exit < exits; ++exit) {
      if (!reach[1 - player_][exit]) continue;
      V* values = values_of(stage_.exits[player_][exit], stage_.subtrees.size() - 1);
      for (size_t part = 0; part < parts; ++part)
        add(values, &continuation_[part * size + size_t(exit) * blocks_]);
    }
  }

  // Up, and in an update the rule: from the last decision to the first.
  void up(int root, V* totals) {
    if (stage_.classes[player_].size)
      for_each_row(root, [&](int row) { symmetrise(values_[row]); });
    const std::vector<Decision>& decisions = stage_.subtrees[root].decisions[player_];
    for (auto decision = decisions.rbegin(); decision != decisions.rend(); ++decision) {
      bool is_met = false;
      for (int row = decision->first; row < decision->first + decision->actions; ++row) {
        values_[row] ? void(is_met = true) : void(values_[row] = zeros_.data());
      }
      if (!is_met && pass_->goal != kUpdate) continue;
      decide(*decision, is_met ? values_of(decision->parent, root) : ignored_.data());
    }
    if (const V* values = values_[stage_.sequences[player_] + root])
      unfold(values, totals + size_t(root) * blocks_);
    free_.insert(free_.end(), held_[root].begin(), held_[root].end());
    held_[root].clear();
  }

  void decide(const Decision& decision, V* parent_values) {
    const V *lock = locked(player_, decision), *const *values = &values_[decision.first];
    if (pass_->goal == kBestResponse)
      return respond(decision, blocks_, lock, values, parent_values);
    if (pass_->goal == kValues) {
      return pass_->storage.with_table(
          game_, pass_->played, start(player_), player_,
          [&](auto weights) { follow<Real>(decision, weights, lock, values, parent_values); });
    }
    if constexpr (std::is_same_v<Real, float>) {
      const V* arriving = reach_[player_][decision.parent];
      pass_->storage.with_tables(game_, start(player_), player_, [&](const auto& tables) {
        update(decision, pass_->step, tables, lock, arriving ? arriving : zeros_.data(), values,
               parent_values, prefetcher_);
      });
    }
  }

  // Makes the values of isomorphic hands exactly equal, so that rounding can never part them.
  void symmetrise(V* row) {
    if (!row) return;
    const int hands = game_.ranges[player_].hands;
    const int16_t* classes = &stage_.classes[player_][int64_t(outcome_) * hands];
    Real *values = numbers(row), sums[kMostHands] = {}, counts[kMostHands] = {};
    for (int hand = 0; hand < hands; ++hand)
      sums[classes[hand]] += values[hand], ++counts[classes[hand]];
    for (int hand = 0; hand < hands; ++hand)
      values[hand] = sums[classes[hand]] / counts[classes[hand]];
  }

  // Adds `values` to `total` once for each outcome that this one stands for.
  void unfold(const V* values, V* total) {
    const Range& range = game_.ranges[player_];
    const int32_t* images = &stage_.images[int64_t(outcome_) * game_.symmetries];
    if (images[0]) add(total, values);
    for (int image = 1; image < game_.symmetries; ++image) {
      if (!images[image]) continue;
      const int16_t* moved = &range.permutations[image * range.hands];
      for (int hand = 0; hand < range.hands; ++hand)
        numbers(total)[hand] += numbers(values)[moved[hand]];
    }
  }

  // The decision's locked probabilities, `[A, padded]`; null if all hands are free.
  const V* locked(int player, const Decision& decision) {
    if (!stage_.lock.size) return nullptr;
    const Range& range = game_.ranges[player];
    int64_t row = int64_t(stage_.lock[outcome_]) * stage_.sequences[player] + decision.first;
    const double* given = &stage_.locks[player][row * range.hands];
    if (*std::max_element(given, given + range.hands) < 0) return nullptr;
    locked_.assign(size_t(decision.actions) * range.padded / kLanes, splat<V>(-1));
    for (int64_t action = 0; action < decision.actions; ++action) {
      std::copy_n(given + action * range.hands, range.hands,
                  numbers(locked_.data()) + action * range.padded);
    }
    return locked_.data();
  }

  template <class Function>
  void for_each_row(int root, Function function) {
    function(stage_.sequences[player_] + root);
    for (const Decision& decision : stage_.subtrees[root].decisions[player_]) {
      for (int action = 0; action < decision.actions; ++action) function(decision.first + action);
    }
  }

  int64_t start(int player) const {
    return game_.starts[player][index_] +
           int64_t(outcome_) * stage_.sequences[player] * game_.ranges[player].padded;
  }

  // The row is free again when the subtree of `root` has gone up.
  V* new_row(int root) {
    if (free_.empty()) free_.push_back(rows_.emplace_back(new V[width_]).get());
    held_[root].push_back(free_.back());
    free_.pop_back();
    return held_[root].back();
  }

  V* values_of(int row, int root) {
    if (!values_[row]) std::fill_n(values_[row] = new_row(root), blocks_, V{});
    return values_[row];
  }

  void add(V* total, const V* row) const {
    for (int block = 0, blocks = blocks_; block < blocks; ++block) total[block] += row[block];
  }

  static bool is_zero(const V* row, int blocks) {
    return !std::any_of(row, row + blocks, [](const V& some) { return any_lane(some != 0); });
  }

  static Real* numbers(V* row) { return reinterpret_cast<Real*>(row); }
  static const Real* numbers(const V* row) { return reinterpret_cast<const Real*>(row); }

  const Game& game_;
  const Stage& stage_;
  const size_t index_;
  const int width_;                               // vectors in the longer of the players' rows
  std::vector<std::unique_ptr<Traversal>> next_;  // one for each thread
  Ranking ranking_;
  Prefetcher prefetcher_;
  Sweeper<Real> sweeper_;

  const Pass* pass_ = nullptr;
  int player_ = 0, blocks_ = 0, outcome_ = -1;
  double won_ = 0;
  std::vector<size_t> foreseen_;  // by root: how many of its fetches come up to the other player's
  Queue waiting_[2];              // folds, and showdowns
  Rows reach_[2], values_;        // by row of the tree; null for all zeros
  std::vector<V> zeros_, ignored_, is_live_, weights_, locked_, continuation_;

  std::vector<std::unique_ptr<V[]>> rows_;
  std::vector<Rows> held_;  // by root
  Rows free_;
};

}  // namespace tcfr
