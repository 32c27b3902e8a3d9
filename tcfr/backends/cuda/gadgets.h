// The instructions that only gadgets need. `tcfr/form/range_layout/gadgets.py` defines those.
#pragma once

#include "block.h"

namespace tcfr {

// Adds the total of a row of the other's to each of the player's hands.
template <class B>
DEVICE void add_total(const B& b, const Instruction& op) {
  auto row = b.has_other ? b.rows[op.source()] : typename B::Row{};
  const double total = b.sum_over_hands([&](int i) { return row.at[i]; });
  EACH(i, kColumns) row.at[i] = total;
  if (b.has_own) b.put(op, row);
}

// Maxmargin's one decision, whose actions are the hands. A uniform choice gives each a reach of 1.
template <class B>
DEVICE void choose_hand(const B& b, const Instruction& op) {
  using Real = typename B::Real;
  using Row = typename B::Row;
  const bool is_there = b.has_hands(op.side());
  const Quad<float> played = is_there ? b.played(op).read(0) : Quad<float>{};
  const Row weights = b.vector(op.side(), kWeights);
  Row row = is_there ? b.rows[op.source()] : Row{}, entry;
  EACH(i, kColumns) entry.at[i] = weights.at[i] > 0 ? greater(played.at[i], 0.f) : 0;
  const Real choices = b.sum_over_hands([&](int i) { return weights.at[i] > 0; });
  const Real total = b.sum_over_hands([&](int i) { return entry.at[i]; });
  EACH(i, kColumns) {
    if (weights.at[i] > 0) entry.at[i] = total == 0 ? 1 : entry.at[i] / total * choices;
    row.at[i] *= op.operation() == kHandDown ? entry.at[i] : choices * weights.at[i];
  }
  if (op.operation() == kHandUp) {
    const Row chosen = row;
    Real value = -FLT_MAX;
    if (b.c.goal == kRespond) {
      EACH(i, kColumns) value = weights.at[i] > 0 ? greater(value, chosen.at[i]) : value;
      value = b.rows.reduce(value, [](double x, double y) { return greater(x, y); });
    } else {
      value = b.sum_over_hands([&](int i) { return chosen.at[i] * entry.at[i]; }) / choices;
    }
    EACH(i, kColumns) row.at[i] = value;
    if constexpr (B::kUpdates) {
      if (b.c.goal == kUpdate && is_there) {
        const auto learner = b.learner(op);
        EACH(i, kColumns) entry.at[i] *= b.at.step.plan_weight;
        learner.add_plan(0, learner.averages.read(0), entry);
        learner.add_regret(0, played, chosen, row);
      }
    }
  }
  if (is_there) b.put(op, row);
}

}  // namespace tcfr
