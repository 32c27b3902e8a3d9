// Down, up and update at one decision, for all hands at once.
#pragma once

#include <cfloat>

#include "../step.h"
#include "game.h"
#include "prefetch.h"

namespace tcfr {

// One player's table of one kind, at one outcome. Its rows are vectors of `Format`.
template <class Format>
struct Table {
  Format* entries;
  int blocks;  // in a row
  Format* row(int sequence) const { return entries + int64_t(sequence) * blocks; }
};

// Calls `function` with the number of actions as a constant, so that a decision's vectors stay in
// registers. Zero stands for any other decision: one with more actions, with locks, or in float64.
template <class Real, class Function>
ALWAYS_INLINE void with_actions(int actions, bool is_locked, Function function) {
  if constexpr (std::is_same_v<Real, float>) {
    switch (is_locked ? 0 : actions) {
      case 2:
        return function(std::integral_constant<int, 2>{});
      case 3:
        return function(std::integral_constant<int, 3>{});
      case 4:
        return function(std::integral_constant<int, 4>{});
      case 5:
        return function(std::integral_constant<int, 5>{});
    }
  }
  function(std::integral_constant<int, 0>{});
}

template <int n, class Function>
ALWAYS_INLINE void for_each_action(int actions, Function function) {
  if constexpr (n > 0) {
#pragma GCC unroll 8
    for (ptrdiff_t action = 0; action < n; ++action) function(action);
  } else {
    for (ptrdiff_t action = 0; action < actions; ++action) function(action);
  }
}

constexpr float kBarred = -2;  // among locks: an action that a hand may not take

// Regret matching at one decision, for one vector of hands.
template <class Real, class Format, int n>
class Strategy {
  using V = Vector<Real>;

 public:
  // `locked` is the decision's rows of locks, or null.
  ALWAYS_INLINE Strategy(const Format* weights, const V* locked, int blocks, int block, int actions)
      : weights_(weights + block), locked_(locked ? locked + block : locked), blocks_(blocks) {
    V total{};
    for_each_action<n>(actions, [&](ptrdiff_t action) INLINED {
      total = action ? total + weight(action) : weight(0);
    });
    auto is_uniform = total == 0;
    scale_ = is_uniform ? V{} : 1 / total;
    V choices = splat<V>(Real(n ? n : actions));
    for (int action = 0; !n && locked_ && action < actions; ++action)
      choices -= unless_barred(action, V{}, splat<V>(1));
    uniform_ = is_uniform ? 1 / choices : V{};
#pragma GCC unroll 8
    for (int action = 0; action < n; ++action) shares_[action] = weight(action) * scale_ + uniform_;
  }

  ALWAYS_INLINE V operator[](ptrdiff_t action) const {
    if (n) return shares_[action];
    V share = unless_barred(action, weight(action) * scale_ + uniform_, V{});
    return !locked_ ? share : locked_[action * blocks_] < 0 ? share : locked_[action * blocks_];
  }

  ALWAYS_INLINE V unless_barred(ptrdiff_t action, V allowed, V barred) const {
    return n || !locked_ ? allowed : locked_[action * blocks_] == kBarred ? barred : allowed;
  }

 private:
  ALWAYS_INLINE V weight(ptrdiff_t action) const {
    const V stored = __builtin_convertvector(positive_part(weights_[action * blocks_].read()), V);
    return unless_barred(action, stored, V{});
  }

  const Format* weights_;
  const V* locked_;
  ptrdiff_t blocks_;
  V scale_, uniform_, shares_[n ? n : 1];
};

// Down: each action's reach.
template <class Real, class Format>
void descend(const Decision& decision, Table<Format> weights, const Vector<Real>* locked,
             const Vector<Real>* arriving, Vector<Real>* const* reach, Prefetcher& prefetcher) {
  const Format* rows = weights.row(decision.first);
  const int blocks = weights.blocks, actions = decision.actions;
  with_actions<Real>(actions, locked, [&](auto constant) INLINED {
    constexpr int n = constant;
    for (int block = 0; block < blocks; ++block) {
      const Strategy<Real, Format, n> strategy(rows, locked, blocks, block, actions);
      const Vector<Real> before = arriving[block];
      for_each_action<n>(actions, [&](ptrdiff_t action) INLINED {
        reach[action][block] = before * strategy[action];
      });
      prefetcher.fetch(2);
    }
  });
}

template <class Regrets, class Averages>
struct Tables {
  Table<Regrets> regrets, predictions;  // there may be no predictions
  Table<Averages> averages;
  Table<Regrets> weights() const { return predictions.entries ? predictions : regrets; }
};

// The rule for one action of one vector of hands: `Variant.update` and `Step.update`.
template <class Regrets, class Averages>
class Learner {
 public:
  ALWAYS_INLINE Learner(const Step& step, const Tables<Regrets, Averages>& tables, int first)
      : step_(step),
        dither_(uint32_t(step.dither >= 0 && step.dither < 65536 ? step.dither : 0)),
        regrets_(tables.regrets.row(first)),
        predictions_(tables.predictions.entries ? tables.predictions.row(first) : nullptr),
        averages_(tables.averages.row(first)) {}

  float plan_weight() const { return step_.plan_weight; }

  // `plan` has been multiplied by that.
  ALWAYS_INLINE void learn(ptrdiff_t entry, Floats value, Floats regret, Floats plan) const {
    Floats noise = magnitude(value) * (4 * FLT_EPSILON), total = regrets_[entry].read();
    auto denoised = [&](Floats sum) { return magnitude(sum) <= noise ? Floats{} : sum; };
    Floats discount = total > 0 ? splat<Floats>(step_.positive) : splat<Floats>(step_.negative);
    total = denoised(total * discount + regret);
    total = total < step_.floor ? splat<Floats>(step_.floor) : total;
    regrets_[entry].write(total, dither_);
    if (__builtin_expect(predictions_ != nullptr, 0)) {
      predictions_[entry].write(denoised(total * step_.upcoming + regret * step_.trust), dither_);
    }
    Floats average = averages_[entry].read();
    averages_[entry].write(average + (plan - average * step_.average_decay), dither_);
  }

 private:
  const Step step_;
  const uint32_t dither_;
  Regrets *const regrets_, *const predictions_;
  Averages* const averages_;
};

// Up and update. The decision's value under the strategy is added to `parent_values`.
template <class Regrets, class Averages>
void update(const Decision& decision, const Step& step, const Tables<Regrets, Averages>& tables,
            const Floats* locked, const Floats* arriving, const Floats* const* values,
            Floats* parent_values, Prefetcher& prefetcher) {
  const Learner<Regrets, Averages> learner(step, tables, decision.first);
  const Regrets* rows = tables.weights().row(decision.first);
  const ptrdiff_t blocks = tables.regrets.blocks;
  const int actions = decision.actions;
  with_actions<float>(actions, locked, [&](auto constant) INLINED {
    constexpr int n = constant;
    for (int block = 0; block < blocks; ++block) {
      const Strategy<float, Regrets, n> strategy(rows, locked, blocks, block, actions);
      Floats mean{}, before = arriving[block] * learner.plan_weight();
      for_each_action<n>(actions, [&](ptrdiff_t action) INLINED {
        mean += strategy[action] * values[action][block];
      });
      for_each_action<n>(actions, [&](ptrdiff_t action) INLINED {
        Floats value = strategy.unless_barred(action, values[action][block], mean);
        learner.learn(action * blocks + block, value, value - mean, before * strategy[action]);
      });
      parent_values[block] += mean;
      prefetcher.fetch(4);
    }
  });
}

// Up, for a player who takes the best action wherever they are not `locked`.
template <class V>
void respond(const Decision& decision, int blocks, const V* locked, const V* const* values,
             V* parent_values) {
  auto greater = [](V a, V b) { return a > b ? a : b; };
  const V *first = values[0], *last = values[decision.actions - 1];
  for (int block = 0; block < blocks; ++block) {
    V best = greater(first[block], last[block]);
    for (int action = 1; action + 1 < decision.actions; ++action)
      best = greater(best, values[action][block]);
    if (locked) {
      V mean{};
      best = splat<V>(-FLT_MAX);
      for (int action = 0; action < decision.actions; ++action) {
        const V lock = locked[ptrdiff_t(action) * blocks + block], value = values[action][block];
        mean += lock * value;
        best = lock == kBarred ? best : greater(best, value);
      }
      best = locked[block] < 0 ? best : mean;
    }
    parent_values[block] += best;
  }
}

// Up, for a player who keeps to their strategy.
template <class Real, class Format>
void follow(const Decision& decision, Table<Format> weights, const Vector<Real>* locked,
            const Vector<Real>* const* values, Vector<Real>* parent_values) {
  for (int block = 0; block < weights.blocks; ++block) {
    Strategy<Real, Format, 0> strategy(weights.row(decision.first), locked, weights.blocks, block,
                                       decision.actions);
    for (int action = 0; action < decision.actions; ++action) {
      parent_values[block] += strategy[action] * values[action][block];
    }
  }
}

}  // namespace tcfr
