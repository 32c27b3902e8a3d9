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
  using Hands = Packed<int16_t>;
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
    View<const Matchup> matchups;
    View<const uint32_t> lists;
    Step step;
    Real copies;
    int width[2], padded[2], index, board, player, first_instruction, last_instruction;
    int task, pass, place;  // the last is the outcome's in its run
  };

 public:
  DEVICE Visitor(const Context& context, View<char> shared)
      : c_(context), rows_(context, shared), at_(rows_.template header<Outcome>()) {}

  DEVICE void run() {
    if (thread_index() == 0) at_.task = blockIdx.x, at_.pass = 0, at_.place = -1;
    for (;;) {
      __syncthreads();
      if (thread_index() == 0) move_on();
      __syncthreads();
      if (at_.task >= c_.num_tasks) return;
      payoff_.select(c_, *at_.sides[0], at_.board);
      EACH(k, 2) has_hands_[k] = hands(k)[0] >= 0;
      interpret(at_.first_instruction, at_.last_instruction);
    }
  }

 private:
  // To the next outcome of the run, the next pass, or the next task. A game of one stage is one
  // task, so it can make many passes in one launch. One that has no rounds left is skipped.
  DEVICE void move_on() {
    ROLLED for (++at_.place; at_.task < c_.num_tasks;) {
      const Task task = c_.described<Task>(c_.tasks)[at_.task];
      const Stage& stage = c_.stage_at(task.stage);
      const Order order = c_.orders[stage.game];
      const auto runs = c_.described<int32_t>(stage.runs);
      const int outcome = runs[task.unit] + at_.place, round = c_.round + at_.pass / 2;
      if (at_.pass == c_.passes || round >= order.count) {
        at_.task += gridDim.x, at_.pass = at_.place = 0;
      } else if (outcome == runs[task.unit + 1]) {
        ++at_.pass, at_.place = 0;
      } else {
        if (c_.goal == kUpdate) at_.step = c_.steps[order.first_step + round];
        return select(stage, task, (c_.player + at_.pass) % 2, outcome);
      }
    }
  }

  DEVICE void select(const Stage& stage, const Task& task, int player, int64_t outcome) {
    const Side& own = stage.sides[player];
    const int64_t run = task.unit, board = c_.described<int32_t>(stage.board)[outcome];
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
    at_.matchups = c_.held<const Matchup>(own.matchups).row(board, kColumns * stage.threads);
    at_.lists = c_.held<const uint32_t>(own.lists).row(board, kEntries / 2 * stage.threads);
    at_.amounts = c_.described<Amounts>(own.amounts);
    if (stage.sums.bytes)
      at_.sums = c_.held<Row>(stage.sums).row(run, stage.roots * own.padded / kColumns);
    const auto starts = c_.described<int32_t>(own.starts[c_.goal]);
    const int program = own.programs[c_.goal].offset / sizeof(Instruction);
    at_.first_instruction = program + starts[task.first];
    at_.last_instruction = program + starts[task.last];
    at_.copies = c_.described<double>(stage.copies)[outcome];
  }

  DEVICE View<char> table_of(const Side& side, int kind, int64_t outcome) const {
    const int64_t bytes = side.tables[kind].bytes ? side.rows * side.width * item_bytes() : 0;
    return c_.held<char>(side.tables[kind]).row(outcome, bytes);
  }

  DEVICE int item_bytes() const {
    return (kWidth == kEitherWidth ? c_.is_compressed : kWidth == k16Bits) ? 2 : 4;
  }

  DEVICE void interpret(uint32_t at, uint32_t last) {
    const auto program = c_.description.as<const Instruction>();
    ROLLED while (at < last) {
      const Instruction op = program[at];
      const int more = (op.actions() + 7) / 8;
      const auto slots = program.slice(at + 1, more).template as<const uint16_t>();
      at += 1 + more;
      if (op.operation() == kPay) {
        const Amounts& amounts = at_.amounts.in_device_memory()[op.index];
        payoff_.reload(at_.matchups, at_.lists, c_.threads);
        payoff_.pay(op, amounts, rows_, c_.threads / 32, has_hands_[0], has_hands_[1]);
      } else if (op.operation() <= kUp) {
        look_ahead(op.extra);
        if (has_hands(op)) decide(op, slots);
      } else if (op.operation() <= kLoadConstant) {
        if (has_hands(op)) rows_.put(op.target(), load(op), op.has(kAdds));
      } else if (op.operation() <= kFinish) {
        store(op);
      } else {
        op.operation() == kSum ? sum(op) : choose_hand(op);
      }
    }
  }

  DEVICE bool has_hands(const Instruction& op) const {
    return op.side() ? has_hands_[1] : has_hands_[0];
  }
  DEVICE Hands hands(int side) const { return at_.hand_at[side].in_device_memory()[thread_index()]; }

  // Asks for the rows of a later decision, a cache line for each thread. `ahead` has their first,
  // their count in four bits, whether they are updated, and whose they are.
  DEVICE void look_ahead(uint32_t ahead) const {
    const int side = ahead & 1, row_bytes = at_.width[side] * item_bytes();
    const int offset = thread_index() * 128;
    if (offset >= int(ahead >> 2 & 15) * row_bytes) return;
    const int64_t at = int64_t(ahead >> 6) * row_bytes + offset;
    prefetch(at_.played[side][at]);
    if (!(ahead & 2)) return;
    prefetch(at_.tables[kAverages][at]);
    if (c_.is_predictive) prefetch(at_.tables[kRegrets][at]);
  }

  DEVICE void decide(const Instruction& op, View<const uint16_t> slots) {
    if constexpr (kIsFloat32) {
      if (!op.has(kIsConstrained)) {
        if (op.actions() == 2) return decide<2>(op, slots);
        if (op.actions() == 3) return decide<3>(op, slots);
        if (op.actions() == 4) return decide<4>(op, slots);
      }
    }
    decide<0>(op, slots);
  }

  template <int N>
  DEVICE void decide(const Instruction& op, View<const uint16_t> slots) {
    const int side = op.side(), actions = op.actions();
    const auto first_slots = slots.template as<const Packed<uint16_t>>()[0];
    auto slot = [&](int action) -> int { return N ? first_slots[action] : slots[action]; };
    auto values = [&](int action) { return rows_[slot(action)]; };
    Locks locks;
    TableRows<kWidth> played(c_, at_.played[side], op.index, at_.width[side], c_.kind == kAverages);
    const bool is_fixed = !N && op.has(kIsConstrained) && constrain(op, locks, played);
    const int goal = op.operation() == kDown ? kDescend : is_fixed ? kFollow : c_.goal;

    if (goal == kRespond) {
      rows_.put(op.target(), best_value<Real>(actions, locks, [&](int action) { return rows_[slots[action]]; }), op.has(kAdds));
    } else if (goal == kUpdate) {
      if constexpr (kIsFloat32) update<N>(op, played, locks, values);
    } else {
      const Strategy<Real, kWidth, N> strategy(played, locks, actions);
      if (goal == kFollow) return rows_.put(op.target(), strategy.mean(actions, values, [](int, const Row&) {}), op.has(kAdds));
      const Row arriving = rows_[op.source()];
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
    const Side& side = *at_.sides[op.side()];
    if (const int row = side.locked ? c_.described<int32_t>(side.lock_rows)[op.index] : -1; row >= 0) {
      const int64_t first = c_.described<int32_t>(at_.stage->lock)[at_.index] * side.locked + row;
      const auto shares = c_.described<double>(side.locks).slice(first * side.hands, op.actions() * side.hands);
      locks = {true, shares, hands(op.side()), int(side.hands)};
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
    Row averages[2];  // read two actions ahead
    EACH(action, N ? 2 : 0) averages[action] = learner.averages.read(action);
    const Strategy<float, kWidth, N> strategy(played, locks, op.actions());
    Row arriving = rows_[op.source()];
    EACH(i, kColumns) arriving.at[i] *= at_.step.plan_weight;
    const Row mean = strategy.mean(op.actions(), values, [&](int action, Row plan) {
      EACH(i, kColumns) plan.at[i] *= arriving.at[i];
      learner.add_plan(action, N ? averages[action % 2] : learner.averages.read(action), plan);
      if (action + 2 < N) averages[action % 2] = learner.averages.read(action + 2);
    });
    for_each_action<N>(op.actions(), [&](int action) {
      Row value = values(action);
      EACH(i, kColumns) value.at[i] = strategy.is_barred(action, i) ? mean.at[i] : value.at[i];
      learner.add_regret(action, strategy.weights(action), value, mean);
    });
    rows_.put(op.target(), mean, op.has(kAdds));
  }

  // From the range's order to the board's.
  template <class T>
  DEVICE Row gather(View<const T> whole, int side) const {
    const Hands own = hands(side);
    Row row;
    EACH(i, kColumns) {
      const Real number = whole[greater(own[i], 0)];
      row.at[i] = own[i] < 0 ? 0 : number;
    }
    return row;
  }

  DEVICE Row vector(int side, int which) const {
    return gather(c_.described<double>(at_.sides[side]->vectors[which]), side);
  }

  DEVICE Row load(const Instruction& op) const {
    const int side = op.side();
    if (op.operation() == kLoadVector) return vector(side, op.index);
    if (op.operation() == kLoadConstant) {
      Row row;
      EACH(i, kColumns) row.at[i] = hands(side)[i] < 0 ? 0 : op.index;
      return row;
    }
    const View<const Real> all = op.operation() == kLoadReach ? at_.arriving[side] : at_.exit_values;
    return gather(all.in_device_memory().row(int64_t(op.index), int64_t(at_.padded[side])), side);
  }

  // And back. A thread now takes four hands of the range, so it reads others' columns.
  DEVICE void store(const Instruction& op) {
    if (op.operation() == kFinish && c_.output == kFigures) return report_total(op);
    const int quads = at_.padded[0] / kColumns;
    __syncthreads();
    ROLLED for (int quad = thread_index(); quad < quads; quad += c_.threads) {
      const Hands columns = at_.column_of.in_device_memory()[quad];
      const bool is_usual = op.operation() == kStoreRoot && c_.output != kRecords;
      Row row, total{};
      if (is_usual && at_.place) total = load_streaming_row(sum_at(op, quad));
      EACH(i, kColumns) row.at[i] = rows_.at(op.source(), columns[i]);
      if (is_usual) {
        EACH(i, kColumns) total.at[i] = multiply_add(row.at[i], at_.copies, total.at[i]);
        sum_at(op, quad) = total;
      } else if (op.operation() == kStoreExit) {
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
    if (op.operation() == kFinish) return;
    Row total = at_.place ? sum_at(op, quad) : Row{};
    EACH(i, kColumns) total.at[i] += stage.images_each ? 0 : row.at[i] * at_.copies;
    ROLLED for (int place = 0; place < stage.images_each; ++place) {
      const int image = c_.described<int32_t>(stage.images)[at_.index * stage.images_each + place];
      EACH(i, kColumns) {
        const int hand = quad * kColumns + i;
        if (image < 0 || hand >= side.hands) continue;
        const int moved = c_.described<int16_t>(side.symmetries)[image * side.hands + hand];
        total.at[i] += rows_.at(op.source(), at_.column_of.template as<const int16_t>()[moved]);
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
    const Row values = has_hands(op) ? rows_[op.source()] : Row{};
    const auto weights = c_.described<double>(at_.sides[0]->vectors[kWeights]);
    const Hands own = hands(0);
    const double total = sum_over_hands([&](int i) { return own[i] < 0 ? 0 : weights[own[i]] * values.at[i]; });
    const int64_t at = (2 * at_.stage->game + at_.player) * 2 + (c_.goal == kRespond);
    if (thread_index() == 0) c_.result.as<double>()[at] = total;
  }

  // The rest serves gadgets, which `tcfr/form/range_layout/gadgets.py` defines.

  // Adds the total of a row of the other's to each of the player's hands.
  DEVICE void sum(const Instruction& op) const {
    Row row = has_hands_[1] ? rows_[op.source()] : Row{};
    const Real total = sum_over_hands([&](int i) { return row.at[i]; });
    EACH(i, kColumns) row.at[i] = total;
    if (has_hands_[0]) rows_.put(op.target(), row, op.has(kAdds));
  }

  // Maxmargin's one decision, whose actions are the hands. A uniform choice gives each a reach of 1.
  DEVICE void choose_hand(const Instruction& op) const {
    const int side = op.side();
    const bool is_there = has_hands(op);
    const TableRows<kWidth> table(c_, at_.played[side], op.index, at_.width[side], c_.kind == kAverages);
    const Quad<float> played = is_there ? table.read(0) : Quad<float>{};
    const Row weights = vector(side, kWeights);
    Row row = is_there ? rows_[op.source()] : Row{}, entry;
    EACH(i, kColumns) entry.at[i] = weights.at[i] > 0 ? greater(played.at[i], 0.f) : 0;
    const Real choices = sum_over_hands([&](int i) { return weights.at[i] > 0; });
    const Real total = sum_over_hands([&](int i) { return entry.at[i]; });
    EACH(i, kColumns) {
      if (weights.at[i] > 0) entry.at[i] = total == 0 ? 1 : entry.at[i] / total * choices;
      row.at[i] *= op.operation() == kHandDown ? entry.at[i] : choices * weights.at[i];
    }
    if (op.operation() == kHandUp) {
      Real best = -FLT_MAX;
      EACH(i, kColumns) best = weights.at[i] > 0 ? greater(best, row.at[i]) : best;
      const Real value = c_.goal == kRespond
                             ? rows_.reduce(best, [](double a, double b) { return greater(a, b); })
                             : sum_over_hands([&](int i) { return row.at[i] * entry.at[i]; }) / choices;
      const Row chosen = row;
      EACH(i, kColumns) row.at[i] = value, entry.at[i] *= at_.step.plan_weight;
      if constexpr (kIsFloat32) {
        const Learner<kWidth> learner = learner_at(op.index);
        if (c_.goal == kUpdate && is_there) {
          learner.add_plan(0, learner.averages.read(0), entry);
          learner.add_regret(0, played, chosen, row);
        }
      }
    }
    if (is_there) rows_.put(op.target(), row, op.has(kAdds));
  }

  const Context& c_;
  const Rows<Real, kSpills> rows_;
  Outcome& at_;
  Payoff<Real> payoff_;
  bool has_hands_[2];  // whether any of this thread's columns is live
};

}  // namespace tcfr
