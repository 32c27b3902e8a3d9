// One player's pass through one outcome of a stage and all that follows it. Start reading here.
//
// A row has a number for each live hand. The tree is taken a subtree at a time, so that its rows
// stay in the cache, and each table is streamed once. What the other player never reaches is not
// swept. The rows that pass between stages have a number for each hand of the range.
#pragma once

#include <memory>

#include "decision.h"
#include "payoff.h"
#include "workers.h"

namespace tcfr {

enum Goal { kUpdate, kBestResponse, kValues };

// One game's tables of all kinds.
struct Storage {
  char* bytes;
  bool is_compressed, is_predictive;

  template <class Format>
  Table<Format> table(const Game& game, Kind kind, int64_t start, int blocks) const {
    bool is_there = kind != kPredictions || is_predictive;
    Format* entries =
        is_there ? reinterpret_cast<Format*>(bytes) + (kind * game.entries + start) / kLanes
                 : nullptr;
    return {entries, blocks};
  }

  // Calls `function` with one kind of the table that begins at `start`.
  template <class Function>
  void with_table(const Game& game, Kind kind, int64_t start, int blocks, Function function) const {
    if (!is_compressed) return function(table<Float32>(game, kind, start, blocks));
    if (kind == kAverages) return function(table<Float16>(game, kind, start, blocks));
    function(table<BFloat16>(game, kind, start, blocks));
  }

  // And with all kinds.
  template <class Function>
  void with_tables(const Game& game, int64_t start, int blocks, Function function) const {
    auto all = [&](auto regrets, auto averages) {
      using Regrets = decltype(regrets);
      using Averages = decltype(averages);
      function(Tables<Regrets, Averages>{table<Regrets>(game, kRegrets, start, blocks),
                                         table<Regrets>(game, kPredictions, start, blocks),
                                         table<Averages>(game, kAverages, start, blocks)});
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
  // If it is not null: for each stage but the last, `[K, R + R', H]` for the player's values at the
  // roots and the exits.
  double* const* records = nullptr;
};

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
        width_(game.widest / kLanes + 1),
        live_{LiveHands<Real>(game.ranges[0]), LiveHands<Real>(game.ranges[1])},
        sweeper_(game, live_, prefetcher_),
        workers_(index + 1 < game.stages.size() ? std::min(threads, game.stages[index + 1].outcomes)
                                                : 1),
        zeros_(width_),
        ignored_(width_),
        weights_(width_),
        held_(stage_.subtrees.size()) {
    if (index + 1 == game.stages.size()) return;
    next_.resize(workers_.size());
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
      queue_endings(root);
      int swept = root + 1;
      for (const Queue& queue : waiting_)
        swept = queue.count ? std::min(swept, queue.roots[0]) : swept;
      while (is_last && finished < swept) {
        prepare(finished);
        up(finished++, totals);
      }
    }
    sweep_all();
    for (int root = finished; root < roots; ++root) {
      prepare(root);
      if (is_last) up(root, totals);
    }
    if (!is_last) {
      deal();
      for (int root = 0; root < roots; ++root) up(root, totals);
    }
    return won_ * stage_.copies[outcome];
  }

 private:
  static constexpr int64_t kCachedEntries = 1 << 18;  // of one kind, that need no prefetching
  static constexpr size_t kAhead = 80 << 10;          // bytes of each table
  static constexpr int kMostParts = 256;              // that a deal's outcomes are summed in

  // As the functions of `Sweeper` have them.
  enum Sweep { kFolds, kShowdowns, kBets, kAnswers, kTies, kSweeps };

  // Endings wait until there are enough for a whole sweep.
  struct Queue {
    const Ending* endings[kLanes];
    int roots[kLanes], count = 0;
  };

  void begin(const Pass& pass, int outcome, V* const* const reach[2]) {
    pass_ = &pass, player_ = pass.player, outcome_ = outcome, won_ = 0;
    const bool is_new = board_ != stage_.board[outcome];
    board_ = stage_.board[outcome];
    for (int player : {0, 1}) {
      if (is_new) live_[player].select(stage_.boards[player], board_, stage_.num_places);
      arriving_[player] = reach[player];
      reach_[player].assign(stage_.sequences[player] + stage_.subtrees.size(), nullptr);
    }
    const LiveHands<Real>& live = live_[player_];
    blocks_ = live.blocks, has_classes_ = false;
    sweeper_.begin(player_);
    values_.assign(reach_[player_].size(), nullptr);
    if (stage_.classes[player_].size && !pass.records) {
      for (int column = 0; column < live.count; ++column)
        has_classes_ |= classes()[live.hand_at[column]] != live.hand_at[column];
    }
    if (!pass.counts_winnings) return;
    for (int column = 0; column < live.count; ++column)
      numbers(weights_.data())[column] = game_.ranges[player_].weights[live.hand_at[column]];
  }

  // Has as much of each table fetched as this subtree takes, from further on. After this outcome's
  // tables come the next one's.
  void look_ahead(int root) {
    if (game_.entries < kCachedEntries) return;
    auto expect = [&](int player, Kind kind) {
      with_table(player, kind, [&](auto table) {
        const size_t row = sizeof *table.entries * table.blocks;
        const int end = std::max(expected_[player], stage_.subtrees[root].rows_end[player]);
        prefetcher_.expect(table.entries, kAhead + expected_[player] * row, kAhead + end * row);
      });
    };
    if (!root) expected_[0] = expected_[1] = 0;
    expect(1 - player_, pass_->played);
    if (pass_->goal != kBestResponse || pass_->counts_winnings) expect(player_, pass_->played);
    if (pass_->goal == kUpdate) expect(player_, kAverages);
    if (pass_->goal == kUpdate && pass_->played != kRegrets) expect(player_, kRegrets);
    for (int player : {0, 1})
      expected_[player] = std::max(expected_[player], stage_.subtrees[root].rows_end[player]);
  }

  // Down: the player's reach of each sequence. Where no hand has any, it stays null.
  void down(int player, int root) {
    const std::vector<Decision>& decisions = stage_.subtrees[root].decisions[player];
    const bool is_updated = player == player_ && pass_->goal == kUpdate;
    if (!arriving_[player][root] || (is_updated && decisions.empty() && next_.empty())) return;
    live_[player].pack(arriving_[player][root],
                       reach_[player][stage_.sequences[player] + root] = new_row(root));
    for (const Decision& decision : decisions) {
      const V* arriving = reach_[player][decision.parent];
      if (!arriving || (is_updated && !decision.is_followed)) continue;
      V** reach = &reach_[player][decision.first];
      for (int action = 0; action < decision.actions; ++action) reach[action] = new_row(root);
      with_table(player, played(player, decision), [&](auto weights) {
        descend<Real>(decision, weights, locked(player, decision), arriving, reach, prefetcher_);
      });
      for (int action = 0; action < decision.actions; ++action) {
        if (is_zero(reach[action], live_[player].blocks)) reach[action] = nullptr;
      }
    }
  }

  // Payoff: each terminal that the other player reaches is added to the player's last sequence.
  void queue_endings(int root) {
    const int other = 1 - player_;
    for (const Ending& ending : stage_.subtrees[root].endings) {
      const bool folds = ending.at_fold[0] >= 0 && reach_[other][ending.at_fold[other]];
      const bool shows = ending.at_showdown[0] >= 0 && reach_[other][ending.at_showdown[other]];
      if (!folds && !shows) continue;
      const bool is_bet = ending.at_fold[player_] == ending.at_showdown[player_];
      const Sweep lone = ending.is_tie ? kTies : kShowdowns;
      const Sweep kind = !shows ? kFolds : !folds ? lone : is_bet ? kBets : kAnswers;
      Queue& queue = waiting_[kind];
      queue.endings[queue.count] = &ending, queue.roots[queue.count++] = root;
      if (queue.count == kLanes) sweep(kind);
    }
  }

  void sweep_all() {
    // A bet's sweep serves a lone fold or showdown too, so these may save a sweep of their own.
    Queue& bets = waiting_[kBets];
    for (Queue* lone : {&waiting_[kShowdowns], &waiting_[kFolds]}) {
      if (!bets.count || bets.count + lone->count > kLanes) continue;
      std::copy_n(lone->endings, lone->count, bets.endings + bets.count);
      std::copy_n(lone->roots, lone->count, bets.roots + bets.count);
      bets.count += std::exchange(lone->count, 0);
    }
    for (Sweep kind : {kFolds, kShowdowns, kBets, kAnswers, kTies}) sweep(kind);
  }

  void sweep(Sweep kind) {
    Queue& queue = waiting_[kind];
    const int count = std::exchange(queue.count, 0), other = 1 - player_;
    if (!count) return;
    Terminals<Real> folds{}, showdowns{};
    std::fill_n(folds.reach, kLanes, zeros_.data());
    std::fill_n(showdowns.reach, kLanes, zeros_.data());
    auto read = [&](Terminals<Real>& terminals, int lane, const int* rows, double amount) {
      if (rows[0] < 0 || !reach_[other][rows[other]]) return;
      terminals.reach[lane] = reach_[other][rows[other]];
      terminals.amounts[lane] = amount * stage_.chance;
    };
    auto write = [&](Terminals<Real>& terminals, int lane, int row) {
      terminals.added[lane] = values_[row] ? values_[row] : zeros_.data();
      if (!values_[row]) values_[row] = new_row(queue.roots[lane]);
      terminals.values[lane] = values_[row];
    };
    for (int lane = 0; lane < count; ++lane) {
      const Ending& ending = *queue.endings[lane];
      read(folds, lane, ending.at_fold, ending.folds[player_]);
      read(showdowns, lane, ending.at_showdown, ending.showdowns[player_]);
      const bool shows = showdowns.reach[lane] != zeros_.data();
      if (kind != kFolds)
        write(showdowns, lane, (shows ? ending.at_showdown : ending.at_fold)[player_]);
    }
    for (int lane = 0; lane < count && (kind == kFolds || kind == kAnswers); ++lane)
      write(folds, lane, queue.endings[lane]->at_fold[player_]);
    if (kind == kFolds) sweeper_.folds(folds, count);
    if (kind == kShowdowns) sweeper_.showdowns(showdowns, count);
    if (kind == kTies) sweeper_.ties(showdowns, count);
    if (kind == kBets) sweeper_.bets(showdowns, folds, count);
    if (kind == kAnswers) sweeper_.answers(showdowns, folds, count);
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
    const size_t exits = stage_.exits[0].size, blocks = game_.ranges[player_].padded / kLanes;
    const int last = stage_.subtrees.size() - 1;
    Rows reach[2];
    for (int player : {0, 1}) {
      for (int row : stage_.exits[player]) {
        V* whole = reach[player].emplace_back(reach_[player][row] ? zero_row(last) : nullptr);
        if (whole) live_[player].unpack(reach_[player][row], whole);
      }
    }
    V* const* const both[] = {reach[0].data(), reach[1].data()};
    const size_t size = exits * blocks, count = outcomes.size();
    const size_t parts = std::min<size_t>(count, index_ ? 1 : kMostParts);
    continuation_.resize(parts * size);
    std::vector<double> won(parts);
    workers_.run(parts, [&](int part, int thread) {
      V* totals = continuation_.data() + part * size;
      std::fill_n(totals, size, V{});
      for (size_t task = part * count / parts; task < (part + 1) * count / parts; ++task)
        won[part] += next_[thread]->visit(*pass_, outcomes[task], both, totals);
    });
    for (double part : won) won_ += part;
    for (size_t exit = 0; exit < exits && parts; ++exit) {
      if (!reach[1 - player_][exit]) continue;
      V* total = &continuation_[exit * blocks];
      for (size_t part = 1; part < parts; ++part) add(total, total + part * size, blocks);
      live_[player_].pack(total, ignored_.data());
      add(values_of(stage_.exits[player_][exit], last), ignored_.data(), blocks_);
      record(stage_.subtrees.size() + exit, ignored_.data());
    }
  }

  // Rounding may have parted isomorphic hands on the last street. A record is of the tables as they
  // are read, so each outcome that this one stands for is added with its own hands.
  void add_images(const V* values, V* total) const {
    const Range& range = game_.ranges[player_];
    const int64_t most = stage_.images.size / stage_.outcomes;
    for (int64_t image = outcome_ * most; image < (outcome_ + 1) * most; ++image) {
      for (int hand = 0; stage_.images[image] >= 0 && hand < range.hands; ++hand) {
        const int moved = range.symmetries[int64_t(stage_.images[image]) * range.hands + hand];
        const int column = live_[player_].column_of(moved, -1);
        if (0 <= column && column < live_[player_].count)
          numbers(total)[hand] += numbers(values)[column];
      }
    }
  }

  void record(int64_t row, const V* values) const {
    if (!pass_->records || next_.empty()) return;
    const int64_t rows = stage_.subtrees.size() + stage_.exits[0].size;
    double* by_hand =
        pass_->records[index_] + (outcome_ * rows + row) * game_.ranges[player_].hands;
    const LiveHands<Real>& live = live_[player_];
    for (int column = 0; column < live.count; ++column)
      by_hand[live.hand_at[column]] = numbers(values)[column];
  }

  // Up, and in an update the rule: from the last decision to the first.
  void up(int root, V* totals) {
    if (has_classes_) for_each_row(root, [&](int row) { symmetrise(values_[row]); });
    const std::vector<Decision>& decisions = stage_.subtrees[root].decisions[player_];
    for (auto decision = decisions.rbegin(); decision != decisions.rend(); ++decision) {
      bool is_met = false;
      for (int row = decision->first; row < decision->first + decision->actions; ++row) {
        values_[row] ? void(is_met = true) : void(values_[row] = zeros_.data());
      }
      if (!is_met && pass_->goal != kUpdate) continue;
      decide(*decision, is_met ? values_of(decision->parent, root) : ignored_.data());
    }
    if (const V* values = values_[stage_.sequences[player_] + root]) {
      V* total = totals + size_t(root) * game_.ranges[player_].padded / kLanes;
      pass_->records&& stage_.images.size
          ? add_images(values, total)
          : live_[player_].unpack(values, total, stage_.copies[outcome_]);
      record(root, values);
    }
    free_.insert(free_.end(), held_[root].begin(), held_[root].end());
    held_[root].clear();
  }

  void decide(const Decision& decision, V* parent_values) {
    const V *lock = locked(player_, decision), *const *values = &values_[decision.first];
    if (pass_->goal == kValues || is_fixed(player_, decision)) {
      return with_table(player_, played(player_, decision), [&](auto weights) {
        follow<Real>(decision, weights, lock, values, parent_values);
      });
    }
    if (pass_->goal == kBestResponse)
      return respond(decision, blocks_, lock, values, parent_values);
    if constexpr (std::is_same_v<Real, float>) {
      const V* arriving = reach_[player_][decision.parent];
      pass_->storage.with_tables(
          game_, stage_.starts[player_][outcome_], blocks_, [&](const auto& tables) {
            update(decision, pass_->step, tables, lock, arriving ? arriving : zeros_.data(), values,
                   parent_values, prefetcher_);
          });
    }
  }

  // Gives isomorphic hands the mean of their values. An outcome that stands for several has paid
  // as many times, and this shares that out. It also keeps rounding from parting those hands.
  void symmetrise(V* row) {
    if (!row) return;
    const LiveHands<Real>& live = live_[player_];
    const int16_t* first = classes();
    Real *values = numbers(row), sums[kMostHands], counts[kMostHands];
    std::fill_n(sums, game_.ranges[player_].hands, 0);
    std::fill_n(counts, game_.ranges[player_].hands, 0);
    auto class_of = [&](int column) { return first[live.hand_at[column]]; };
    for (int column = 0; column < live.count; ++column)
      sums[class_of(column)] += values[column], ++counts[class_of(column)];
    for (int column = 0; column < live.count; ++column)
      values[column] = sums[class_of(column)] / counts[class_of(column)];
  }

  const int16_t* classes() const {
    return &stage_.classes[player_][int64_t(outcome_) * game_.ranges[player_].hands];
  }

  bool is_fixed(int player, const Decision& decision) const {
    const Span<int16_t>& flags = stage_.is_fixed[player];
    return flags.size && flags[int64_t(outcome_) * stage_.sequences[player] + decision.first];
  }

  Kind played(int player, const Decision& decision) const {
    return is_fixed(player, decision) ? kAverages : pass_->played;
  }

  // The decision's locked probabilities, a row for each action; null if all hands are free.
  const V* locked(int player, const Decision& decision) {
    if (!stage_.lock.size || stage_.lock_rows[player][decision.first] < 0) return nullptr;
    const Range& range = game_.ranges[player];
    int64_t row = int64_t(stage_.lock[outcome_]) * stage_.num_locked[player] +
                  stage_.lock_rows[player][decision.first];
    const double* given = &stage_.locks[player][row * range.hands];
    const double* end = given + int64_t(decision.actions) * range.hands;
    if (std::all_of(given, end, [](double lock) { return lock == -1; })) return nullptr;
    const LiveHands<Real>& live = live_[player];
    locked_.assign(size_t(decision.actions) * live.blocks, splat<V>(-1));
    for (int64_t action = 0; action < decision.actions; ++action, given += range.hands) {
      Real* locked = numbers(locked_.data() + action * live.blocks);
      for (int column = 0; column < live.count; ++column)
        locked[column] = given[live.hand_at[column]];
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

  template <class Function>
  void with_table(int player, Kind kind, Function function) const {
    const int64_t start = stage_.starts[player][outcome_];
    pass_->storage.with_table(game_, kind, start, live_[player].blocks, function);
  }

  // The row is free again when the subtree of `root` has gone up.
  V* new_row(int root) {
    if (free_.empty()) free_.push_back(rows_.emplace_back(new V[width_]()).get());
    held_[root].push_back(free_.back());
    free_.pop_back();
    return held_[root].back();
  }

  V* zero_row(int root) { return std::fill_n(new_row(root), width_, V{}) - width_; }

  V* values_of(int row, int root) {
    if (!values_[row]) std::fill_n(values_[row] = new_row(root), blocks_, V{});
    return values_[row];
  }

  static void add(V* total, const V* row, int blocks) {
    for (int block = 0; block < blocks; ++block) total[block] += row[block];
  }

  static bool is_zero(const V* row, int blocks) {
    return !std::any_of(row, row + blocks, [](const V& some) { return any_lane(some != 0); });
  }

  static Real* numbers(V* row) { return reinterpret_cast<Real*>(row); }
  static const Real* numbers(const V* row) { return reinterpret_cast<const Real*>(row); }

  const Game& game_;
  const Stage& stage_;
  const size_t index_;
  const int width_;  // vectors in a row
  LiveHands<Real> live_[2];
  Prefetcher prefetcher_;
  Sweeper<Real> sweeper_;
  Workers workers_;
  std::vector<std::unique_ptr<Traversal>> next_;  // one for each worker

  const Pass* pass_ = nullptr;
  int player_ = 0, blocks_ = 0, outcome_ = 0, board_ = -1;
  int expected_[2] = {};  // by player: the rows that have been looked ahead of
  bool has_classes_ = false;
  double won_ = 0;
  Queue waiting_[kSweeps];
  V* const* arriving_[2] = {};  // by root
  Rows reach_[2], values_;      // by row of the tree; null for all zeros
  std::vector<V> zeros_, ignored_, weights_, locked_, continuation_;

  std::vector<std::unique_ptr<V[]>> rows_;
  std::vector<Rows> held_;  // by root
  Rows free_;
};

}  // namespace tcfr
