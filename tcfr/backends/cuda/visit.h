// One player's pass through some subtrees of a stage, on a run of boards. Start reading here.
//
// The host has written the subtrees as instructions (`program.py`), which a block interprets. Reach
// and values stay in shared memory, and each table is streamed once. The rows that pass between
// stages have a number for each hand of the range, in the range's order.
#pragma once

#include "decision.h"
#include "payoff.h"

namespace tcfr {

template <class Real, bool kSpills, Width kWidth>
class Visitor {
  using Row = Quad<Real>;
  using Hands = Quad<int16_t>;
  static constexpr bool kIsFloat32 = std::is_same_v<Real, float>;

  // What the instructions need of one outcome. It is kept in shared memory, to spare registers.
  // Pairs are the player's own, and then the other's.
  struct Outcome {
    const Stage* stage;
    const Side* sides[2];
    View<char> played[2], tables[3];
    View<const Hands> hand_at[2], column_of;
    View<const Real> arriving[2], exit_values;
    View<const Amounts> amounts;
    View<Row> sums;
    Step step;
    Real copies;
    int width[2], padded[2], index, board, player, is_first_of_run;
  };

 public:
  DEVICE Visitor(const Context& context, View<char> shared)
      : c_(context), rows_(context, shared), at_(rows_.template header<Outcome>()) {}

  DEVICE void run() {
    ROLLED for (int index = blockIdx.x; index < c_.num_tasks; index += gridDim.x) {
      // A game of one stage is one task, so it can take many passes in one launch.
      ROLLED for (int pass = 0; pass < c_.passes; ++pass) {
        if (!run_task(c_.described<Task>(c_.tasks)[index], pass)) break;
      }
    }
  }

 private:
  // Returns whether the game has this pass to make.
  DEVICE bool run_task(const Task& task, int pass) {
    ROLLED for (int place = 0;; ++place) {
      const Stage& stage = c_.stage_at(task.stage);
      const Order order = c_.orders[stage.game];
      const int player = (c_.player + pass) % 2, round = c_.round + pass / 2;
      if (round >= order.count) return false;
      const auto runs = c_.described<int32_t>(stage.runs);
      const int outcome = runs[task.unit] + place;
      if (outcome == runs[task.unit + 1]) return true;

      const Side& side = stage.sides[player];
      const int board = c_.described<int32_t>(stage.board)[outcome];
      __syncthreads();
      if (threadIdx.x == 0) {
        select(stage, player, task.unit, outcome, board);
        at_.is_first_of_run = place == 0;
        if (c_.goal == kUpdate) at_.step = c_.steps[order.first_step + round];
      }
      payoff_.select(c_, side, board);
      __syncthreads();
      EACH(k, 2) has_hands_[k] = hands(k).at[0] >= 0;
      const auto starts = c_.described<int32_t>(side.starts[c_.goal]);
      const int first = starts[task.first], count = starts[task.last] - first;
      // The next instruction is always fetched ahead, so a program ends with a spare one.
      interpret(c_.described<Instruction>(side.programs[c_.goal]).slice(first, count + 1), count);
    }
  }

  DEVICE void select(const Stage& stage, int player, int64_t run, int64_t outcome, int64_t board) {
    const Side& own = stage.sides[player];
    const int64_t parent = c_.described<int32_t>(stage.parent)[outcome];
    at_.stage = &stage, at_.player = player, at_.index = outcome, at_.board = board;
    EACH(k, 2) {
      const Side& side = stage.sides[player ^ k];
      at_.sides[k] = &side, at_.width[k] = side.width, at_.padded[k] = side.padded;
      at_.played[k] = table_of(side, c_.kind, outcome);
      at_.hand_at[k] = c_.held<const Hands>(side.hand_at).row(board, stage.threads);
      if (side.arriving[k].bytes)
        at_.arriving[k] = c_.held<const Real>(side.arriving[k]).row(parent, stage.roots * side.padded);
    }
    EACH(kind, 3) at_.tables[kind] = table_of(own, kind, outcome);
    at_.column_of = c_.held<const Hands>(own.column_of).row(board, own.padded / kColumns);
    at_.exit_values = c_.held<const Real>(own.exit_values).row(outcome, stage.exits * own.padded);
    at_.amounts = c_.described<Amounts>(own.amounts);
    if (stage.sums.bytes)
      at_.sums = c_.held<Row>(stage.sums).row(run, stage.roots * own.padded / kColumns);
    at_.copies = c_.described<double>(stage.copies)[outcome];
  }

  DEVICE View<char> table_of(const Side& side, int kind, int64_t outcome) const {
    const int64_t bytes = side.tables[kind].bytes ? side.rows * side.width * item_bytes() : 0;
    return c_.held<char>(side.tables[kind]).row(outcome, bytes);
  }

  DEVICE int item_bytes() const {
    return (kWidth == kEitherWidth ? c_.is_compressed : kWidth == k16Bits) ? 2 : 4;
  }

  DEVICE void interpret(View<const Instruction> program, int count) {
    auto fetch = [&](int at) { return program.template as<const Quad<uint32_t>>()[at]; };
    Quad<uint32_t> next = fetch(0);
    ROLLED for (int at = 0; at < count;) {
      const auto op = bits_as<Instruction>(next);
      const int more = (op.actions + 7) / 8;
      const auto slots = program.slice(at + 1, more).template as<const uint16_t>();
      next = fetch(at += 1 + more);
      if (op.operation == kPay) {
        const Amounts& amounts = at_.amounts.in_device_memory()[op.index];
        payoff_.pay(op, amounts, rows_, c_.threads / 32, has_hands_[0], has_hands_[1]);
      } else if (op.operation <= kUp) {
        look_ahead(op.extra);
        if (has_hands(op)) decide(op, slots);
      } else if (op.operation <= kLoadConstant) {
        if (has_hands(op)) rows_.put(op.target, load(op), op.flags & kAdds);
      } else if (op.operation <= kFinish) {
        store(op);
      } else {
        op.operation == kSum ? sum(op) : choose_hand(op);
      }
    }
  }

  DEVICE static int side_of(const Instruction& op) { return op.flags & kIsOther; }
  DEVICE bool has_hands(const Instruction& op) const {
    return side_of(op) ? has_hands_[1] : has_hands_[0];
  }
  DEVICE Hands hands(int side) const { return at_.hand_at[side].in_device_memory()[threadIdx.x]; }

  // Asks for the rows of a later decision, a cache line for each thread. `ahead` has their first,
  // their count in four bits, whether they are updated, and whose they are.
  DEVICE void look_ahead(uint32_t ahead) const {
    const int side = ahead & 1, row_bytes = at_.width[side] * item_bytes();
    const int offset = threadIdx.x * 128;
    if (offset >= int(ahead >> 2 & 15) * row_bytes) return;
    const int64_t at = int64_t(ahead >> 6) * row_bytes + offset;
    prefetch(at_.played[side][at]);
    if (!(ahead & 2)) return;
    prefetch(at_.tables[kAverages][at]);
    if (c_.is_predictive) prefetch(at_.tables[kRegrets][at]);
  }

  DEVICE void decide(const Instruction& op, View<const uint16_t> slots) {
    if constexpr (kIsFloat32) {
      if (!(op.flags & kIsConstrained)) {
        if (op.actions == 2) return decide<2>(op, slots);
        if (op.actions == 3) return decide<3>(op, slots);
        if (op.actions == 4) return decide<4>(op, slots);
      }
    }
    decide<0>(op, slots);
  }

  template <int N>
  DEVICE void decide(const Instruction& op, View<const uint16_t> slots) {
    const int side = side_of(op), actions = op.actions;
    const auto first_slots = slots.template as<const Quad<uint16_t>>()[0];
    auto slot = [&](int action) -> int { return N ? first_slots.at[action] : slots[action]; };
    auto values = [&](int action) { return rows_[slot(action)]; };
    Locks locks;
    TableRows<kWidth> played(c_, at_.played[side], op.index, at_.width[side], c_.kind == kAverages);
    const bool is_fixed = !N && op.flags & kIsConstrained && constrain(op, locks, played);
    const int goal = op.operation == kDown ? kDescend : is_fixed ? kFollow : c_.goal;

    if (goal == kRespond) {
      rows_.put(op.target, best_value<Real>(actions, locks, [&](int action) { return rows_[slots[action]]; }), op.flags & kAdds);
    } else if (goal == kUpdate) {
      if constexpr (kIsFloat32) update<N>(op, played, locks, values);
    } else {
      const Strategy<Real, kWidth, N> strategy(played, locks, actions);
      if (goal == kFollow) return rows_.put(op.target, strategy.mean(actions, values), op.flags & kAdds);
      const Row arriving = rows_[op.source];
      for_each_action<N>(actions, [&](int action) {
        if (slot(action) == kNoSlot) return;
        Row reach = strategy.shares(action);
        EACH(i, kColumns) reach.at[i] *= arriving.at[i];
        rows_[slot(action)] = reach;
      });
    }
  }

  // Finds a decision's locks. Returns whether its strategy is held, which the averages then have.
  DEVICE bool constrain(const Instruction& op, Locks& locks, TableRows<kWidth>& played) const {
    const Side& side = *at_.sides[side_of(op)];
    if (const int row = side.locked ? c_.described<int32_t>(side.lock_rows)[op.index] : -1; row >= 0) {
      const int64_t first = c_.described<int32_t>(at_.stage->lock)[at_.index] * side.locked + row;
      const auto shares = c_.described<double>(side.locks).slice(first * side.hands, op.actions * side.hands);
      locks = {true, shares, hands(side_of(op)), int(side.hands)};
    }
    if (!side.is_fixed.bytes || !c_.described<bool>(side.is_fixed)[at_.index * side.rows + op.index])
      return false;
    played = {c_, table_of(side, kAverages, at_.index), op.index, int(side.width), true};
    return true;
  }

  DEVICE Learner<kWidth> learner_at(int row) const {
    auto rows = [&](Kind kind) {
      return TableRows<kWidth>(c_, at_.tables[kind], row, at_.width[0], kind == kAverages);
    };
    return {rows(kRegrets), rows(kAverages), rows(kPredictions), at_.step, bool(c_.is_predictive)};
  }

  template <int N, class Values>
  DEVICE void update(const Instruction& op, const TableRows<kWidth>& played, const Locks& locks,
                     Values values) {
    const Learner<kWidth> learner = learner_at(op.index);
    Row average = learner.averages.read(0);
    const Strategy<float, kWidth, N> strategy(played, locks, op.actions);
    const Row mean = strategy.mean(op.actions, values);
    Row arriving = rows_[op.source];
    EACH(i, kColumns) arriving.at[i] *= at_.step.plan_weight;
    for_each_action<N>(op.actions, [&](int action) {
      const Row present = average, weights = strategy.weights(action);
      if (action + 1 < (N ? N : op.actions)) average = learner.averages.read(action + 1);
      Row value = values(action), plan = strategy.shares(action, weights);
      EACH(i, kColumns) {
        if (strategy.is_barred(action, i)) value.at[i] = mean.at[i];
        plan.at[i] *= arriving.at[i];
      }
      learner.learn(action, weights, present, value, mean, plan);
    });
    rows_.put(op.target, mean, op.flags & kAdds);
  }

  // From the range's order to the board's.
  template <class T>
  DEVICE Row gather(View<const T> whole, int side) const {
    const Hands own = hands(side);
    Row row;
    EACH(i, kColumns) row.at[i] = own.at[i] < 0 ? 0 : Real(whole[own.at[i]]);
    return row;
  }

  DEVICE Row vector(int side, int which) const {
    return gather(c_.described<double>(at_.sides[side]->vectors[which]), side);
  }

  DEVICE Row load(const Instruction& op) const {
    const int side = side_of(op);
    if (op.operation == kLoadVector) return vector(side, op.index);
    if (op.operation == kLoadConstant) {
      Row row;
      EACH(i, kColumns) row.at[i] = hands(side).at[i] < 0 ? 0 : op.index;
      return row;
    }
    const View<const Real> all = op.operation == kLoadReach ? at_.arriving[side] : at_.exit_values;
    return gather(all.in_device_memory().row(int64_t(op.index), int64_t(at_.padded[side])), side);
  }

  // And back. A thread now takes four hands of the range, so it reads others' columns.
  DEVICE void store(const Instruction& op) {
    if (op.operation == kFinish && c_.output == kFigures) return report_total(op);
    const int quads = at_.padded[0] / kColumns;
    __syncthreads();
    ROLLED for (int quad = threadIdx.x; quad < quads; quad += c_.threads) {
      const Hands columns = at_.column_of.in_device_memory()[quad];
      const bool is_usual = op.operation == kStoreRoot && c_.output != kRecords;
      Row row, total{};
      if (is_usual && !at_.is_first_of_run) total = load_streaming_row(sum_at(op, quad));
      EACH(i, kColumns) row.at[i] = rows_.at(op.source, columns.at[i]);
      if (is_usual) {
        EACH(i, kColumns) total.at[i] = multiply_add(row.at[i], at_.copies, total.at[i]);
        sum_at(op, quad) = total;
      } else if (op.operation == kStoreExit) {
        store_exit(op, quad, row);
      } else if (c_.output == kRecords) {
        record(op, quad, row);
      } else if (c_.output == kHands) {
        const int64_t first = (2 * at_.stage->game + at_.player) * c_.rows;
        Quad<float>& found = c_.result.as<Quad<float>>()[first / kColumns + quad];
        EACH(i, kColumns) found.at[i] = row.at[i];
      }
    }
    __syncthreads();
  }

  DEVICE static Row load_streaming_row(const Row& row) {
    if constexpr (kIsFloat32) return load_streaming(row);
    return row;
  }

  DEVICE Row& sum_at(const Instruction& op, int quad) const {
    return at_.sums.in_device_memory()[int64_t(op.index) * (at_.padded[0] / kColumns) + quad];
  }

  // The player's own reach, and then the same with their range, as the other player meets it.
  DEVICE void store_exit(const Instruction& op, int quad, Row row) const {
    const Side& side = *at_.sides[0];
    const int64_t at = (at_.index * at_.stage->exits + op.index) * (side.padded / kColumns) + quad;
    c_.held<Row>(side.exit_reach[0])[at] = row;
    EACH(i, kColumns) {
      const int hand = quad * kColumns + i;
      if (hand < side.hands) row.at[i] *= Real(c_.described<double>(side.vectors[kMet])[hand]);
    }
    c_.held<Row>(side.exit_reach[1])[at] = row;
  }

  // Rounding may have parted isomorphic hands on the last street. A record is of the tables as they
  // are read, so each outcome that this one stands for is added with its own hands.
  DEVICE void record(const Instruction& op, int quad, const Row& row) const {
    const Stage& stage = *at_.stage;
    const Side& side = *at_.sides[0];
    const int64_t at = (at_.index * stage.roots + op.index) * (side.padded / kColumns) + quad;
    if (side.root_values.bytes) c_.held<Row>(side.root_values)[at] = row;
    if (op.operation == kFinish) return;
    Row total = at_.is_first_of_run ? Row{} : sum_at(op, quad);
    EACH(i, kColumns) total.at[i] += stage.images_each ? 0 : row.at[i] * at_.copies;
    ROLLED for (int place = 0; place < stage.images_each; ++place) {
      const int image = c_.described<int32_t>(stage.images)[at_.index * stage.images_each + place];
      EACH(i, kColumns) {
        const int hand = quad * kColumns + i;
        if (image < 0 || hand >= side.hands) continue;
        const int moved = c_.described<int16_t>(side.symmetries)[image * side.hands + hand];
        total.at[i] += rows_.at(op.source, at_.column_of.template as<const int16_t>()[moved]);
      }
    }
    sum_at(op, quad) = total;
  }

  template <class Term>
  DEVICE double sum_over_hands(Term term) const {
    double total = 0;
    EACH(i, kColumns) total += term(i);
    return rows_.reduce(total, Add{});
  }

  // The figures are `[games, players, 2]`: the strategy's value, and then a best response's.
  DEVICE void report_total(const Instruction& op) const {
    const Row values = has_hands(op) ? rows_[op.source] : Row{};
    const auto weights = c_.described<double>(at_.sides[0]->vectors[kWeights]);
    const Hands own = hands(0);
    const double total = sum_over_hands([&](int i) { return own.at[i] < 0 ? 0 : weights[own.at[i]] * values.at[i]; });
    const int64_t at = (2 * at_.stage->game + at_.player) * 2 + (c_.goal == kRespond);
    if (threadIdx.x == 0) c_.result.as<double>()[at] = total;
  }

  // The rest serves gadgets, which `tcfr/subgame/hand_gadget.py` defines.

  // Adds the total of a row of the other's to each of the player's hands.
  DEVICE void sum(const Instruction& op) const {
    Row row = has_hands_[1] ? rows_[op.source] : Row{};
    const Real total = sum_over_hands([&](int i) { return row.at[i]; });
    EACH(i, kColumns) row.at[i] = total;
    if (has_hands_[0]) rows_.put(op.target, row, op.flags & kAdds);
  }

  // Maxmargin's one decision, whose actions are the hands. A uniform choice gives each a reach of 1.
  DEVICE void choose_hand(const Instruction& op) const {
    const int side = side_of(op);
    const bool is_there = has_hands(op);
    const TableRows<kWidth> table(c_, at_.played[side], op.index, at_.width[side], c_.kind == kAverages);
    const Quad<float> played = is_there ? table.read(0) : Quad<float>{};
    const Row weights = vector(side, kWeights);
    Row row = is_there ? rows_[op.source] : Row{}, entry;
    EACH(i, kColumns) entry.at[i] = weights.at[i] > 0 ? greater(played.at[i], 0.f) : 0;
    const Real choices = sum_over_hands([&](int i) { return weights.at[i] > 0; });
    const Real total = sum_over_hands([&](int i) { return entry.at[i]; });
    EACH(i, kColumns) {
      if (weights.at[i] > 0) entry.at[i] = total == 0 ? 1 : entry.at[i] / total * choices;
      row.at[i] *= op.operation == kHandDown ? entry.at[i] : choices * weights.at[i];
    }
    if (op.operation == kHandUp) {
      Real best = -FLT_MAX;
      EACH(i, kColumns) best = weights.at[i] > 0 ? greater(best, row.at[i]) : best;
      const Real value = c_.goal == kRespond
                             ? rows_.reduce(best, [](double a, double b) { return greater(a, b); })
                             : sum_over_hands([&](int i) { return row.at[i] * entry.at[i]; }) / choices;
      const Row chosen = row;
      EACH(i, kColumns) row.at[i] = value, entry.at[i] *= at_.step.plan_weight;
      if constexpr (kIsFloat32) {
        const Learner<kWidth> learner = learner_at(op.index);
        if (c_.goal == kUpdate && is_there)
          learner.learn(0, played, learner.averages.read(0), chosen, row, entry);
      }
    }
    if (is_there) rows_.put(op.target, row, op.flags & kAdds);
  }

  const Context& c_;
  const Rows<Real, kSpills> rows_;
  Outcome& at_;
  Payoff<Real> payoff_;
  bool has_hands_[2];  // whether any of this thread's columns is live
};

}  // namespace tcfr
