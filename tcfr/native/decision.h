// Down, up and update at one decision, for all hands at once.
#pragma once

#include <cfloat>

#include "game.h"

namespace tcfr {

// A rule at one iteration, as `calls.py` lays it out.
struct Step {
  float positive, negative, upcoming;  // the discounts of `Variant.discounts`
  float floor, trust;
  float average_decay, plan_weight;
  float dither;
};

// One player's table of one kind, at one outcome. Its rows are vectors of `Format`.
template <class Format>
struct Table {
  Format* entries;
  int blocks;  // in a row
  Format* row(int sequence) const { return entries + int64_t(sequence) * blocks; }
};

// Calls `function` with the number of actions. The usual ones are constants, so that loops unroll.
template <class Real, class Function>
ALWAYS_INLINE void with_actions(int actions, Function function) {
  if constexpr (std::is_same_v<Real, float>) {
    if (actions == 2) return function(std::integral_constant<int, 2>{});
    if (actions == 3) return function(std::integral_constant<int, 3>{});
  }
  function(actions);
}

// Regret matching at one decision, for one vector of hands.
template <class Real, class Format>
class Strategy {
  using V = Vector<Real>;

 public:
  template <class Count>
  ALWAYS_INLINE Strategy(const Format* weights, const V* locked, int blocks, Count actions)
      : weights_(weights), locked_(locked), blocks_(blocks) {
    V total = weight(0);
#pragma GCC unroll 3
    for (int action = 1; action < actions; ++action) total += weight(action);
    scale_ = total == 0 ? V{} : 1 / total;
    uniform_ = total == 0 ? splat<V>(Real(1) / int(actions)) : V{};
  }

  ALWAYS_INLINE V operator[](int action) const {
    V share = weight(action) * scale_ + uniform_;
    if (__builtin_expect(!locked_, 1)) return share;
    V locked = locked_[action * blocks_];
    return locked < 0 ? share : locked;
  }

 private:
  ALWAYS_INLINE V weight(int action) const {
    return __builtin_convertvector(positive_part(weights_[action * blocks_].read()), V);
  }

  const Format* weights_;
  const V* locked_;
  ptrdiff_t blocks_;
  V scale_, uniform_;
};

// Down: each action's reach. `locked` is the decision's rows of locks, or null.
template <class Real, class Format>
void descend(const Decision& decision, Table<Format> weights, const Vector<Real>* locked,
             const Vector<Real>* arriving, Vector<Real>* const* reach) {
  const Format* rows = weights.row(decision.first);
  const int blocks = weights.blocks;
  with_actions<Real>(decision.actions, [&](auto actions) {
    for (int block = 0; block < blocks; ++block) {
      Strategy<Real, Format> strategy(rows + block, locked ? locked + block : locked, blocks, actions);
      Vector<Real> before = arriving[block];
#pragma GCC unroll 3
      for (int action = 0; action < actions; ++action) reach[action][block] = before * strategy[action];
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

  ALWAYS_INLINE void learn(ptrdiff_t entry, Floats value, Floats regret, Floats plan) const {
    Floats noise = magnitude(value) * (4 * FLT_EPSILON), total = regrets_[entry].read();
    auto denoised = [&](Floats sum) { return magnitude(sum) <= noise ? Floats{} : sum; };
    Floats discount = total > 0 ? splat<Floats>(step_.positive) : splat<Floats>(step_.negative);
    total = denoised(total * discount + regret);
    total = total < step_.floor ? splat<Floats>(step_.floor) : total;
    regrets_[entry].write(total, dither_);
    if (predictions_) {
      predictions_[entry].write(denoised(total * step_.upcoming + regret * step_.trust), dither_);
    }
    Floats average = averages_[entry].read();
    averages_[entry].write(average + (plan * step_.plan_weight - average * step_.average_decay), dither_);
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
            Floats* parent_values) {
  const Learner<Regrets, Averages> learner(step, tables, decision.first);
  const Regrets* rows = tables.weights().row(decision.first);
  const ptrdiff_t blocks = tables.regrets.blocks;
  with_actions<float>(decision.actions, [&](auto actions) {
    for (int block = 0; block < blocks; ++block) {
      Strategy<float, Regrets> strategy(rows + block, locked ? locked + block : locked, blocks, actions);
      Floats mean{}, before = arriving[block];
#pragma GCC unroll 3
      for (int action = 0; action < actions; ++action) mean += strategy[action] * values[action][block];
#pragma GCC unroll 3
      for (int action = 0; action < actions; ++action) {
        Floats value = values[action][block];
        learner.learn(action * blocks + block, value, value - mean, before * strategy[action]);
      }
      parent_values[block] += mean;
    }
  });
}

// Up, for a player who takes the best action wherever they are not `locked`.
template <class V>
void respond(const Decision& decision, int blocks, const V* locked, const V* const* values,
             V* parent_values) {
  for (int block = 0; block < blocks; ++block) {
    V best = values[0][block];
    for (int action = 1; action < decision.actions; ++action) {
      best = values[action][block] > best ? values[action][block] : best;
    }
    if (locked) {
      V mean{};
      for (int action = 0; action < decision.actions; ++action) {
        mean += locked[ptrdiff_t(action) * blocks + block] * values[action][block];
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
    Strategy<Real, Format> strategy(weights.row(decision.first) + block, locked ? locked + block : locked,
                                    weights.blocks, decision.actions);
    for (int action = 0; action < decision.actions; ++action) {
      parent_values[block] += strategy[action] * values[action][block];
    }
  }
}

}  // namespace tcfr
