// Down, up and update at one decision, for one thread's hands.
#pragma once

#include "records.h"

namespace tcfr {

enum Width { k32Bits, k16Bits, kEitherWidth };

template <Width kWidth>
DEVICE bool is_narrow(const Context& c) {
  return kWidth == kEitherWidth ? c.is_compressed : kWidth == k16Bits;
}

// A decision's rows of one table. `tcfr/cfr/compression.py` defines the 16-bit formats.
template <Width kWidth>
class TableRows {
 public:
  DEVICE TableRows(const Context& c, View<char> table, int first, int width, bool is_average)
      : table_(table.in_device_memory()),
        stride_(width / kColumns),
        first_(first * stride_ + thread_index()),
        is_narrow_(is_narrow<kWidth>(c)),
        is_average_(is_average) {}

  DEVICE Quad<float> read(int action) const {
    if (!is_narrow_) return load_streaming(entry<Quad<float>>(action));
    const auto stored = load_streaming(entry<Packed<uint16_t>>(action));
    Quad<float> row;
    EACH(i, kColumns) {
      const uint32_t bits = stored[i];
      row.at[i] = is_average_ ? bits_as<float>(bits << 13) * 0x1p112f : bits_as<float>(bits << 16);
    }
    return row;
  }

  DEVICE void write(int action, const Quad<float>& row, uint32_t dither) const {
    if (!is_narrow_) return void(entry<Quad<float>>(action) = row);
    Packed<uint16_t> stored{};
    EACH(i, kColumns) {
      const uint32_t bits = bits_as<uint32_t>(row.at[i]);
      const uint32_t half = row.at[i] < 0x1p-14f ? 0 : ((bits + (dither >> 3)) >> 13) - (112 << 10);
      stored.words[i / 2] |= (is_average_ ? half : (bits + dither) >> 16) << i % 2 * 16;
    }
    entry<Packed<uint16_t>>(action) = stored;
  }

 private:
  template <class T>
  DEVICE T& entry(int action) const {
    return table_.as<T>()[first_ + action * stride_];
  }

  View<char> table_;
  uint32_t stride_, first_;  // in quads
  bool is_narrow_, is_average_;
};

// A decision's locks, `[actions, hands]`: probabilities, or else `kFree` or `kBarred`.
struct Locks {
  bool are_any = false;
  View<const double> shares{};
  Packed<int16_t> hands{};
  int length = 0;

  template <class Real>
  DEVICE Real at(int action, int column) const {
    const int hand = hands[column];
    return Real(are_any && hand >= 0 ? shares[int64_t(action) * length + hand] : kFree);
  }
};

// Calls `function` for each action. With N of them the loop is unrolled; 0 stands for any number.
template <int N, class Function>
DEVICE void for_each_action(int actions, Function function) {
  if constexpr (N > 0) {
    EACH(action, N) function(action);
  } else {
    ROLLED for (int action = 0; action < actions; ++action) function(action);
  }
}

// Regret matching. With N actions the weights stay in registers, and there are no locks.
template <class Real, Width kWidth, int N>
class Strategy {
 public:
  DEVICE Strategy(const TableRows<kWidth>& table, const Locks& locks, int actions)
      : table_(table), locks_(locks) {
    EACH(action, N) kept_[action] = table.read(action);
    Quad<Real> total{}, choices{};
    for_each_action<N>(actions, [&](int action) {
      const Quad<float> row = weights(action);
      EACH(i, kColumns) {
        if (is_barred(action, i)) continue;
        total.at[i] += greater(row.at[i], 0.f), choices.at[i] += 1;
      }
    });
    EACH(i, kColumns) {
      const bool is_uniform = total.at[i] < FLT_MIN;
      scale_.at[i] = is_uniform ? 0 : reciprocal(total.at[i]);
      uniform_.at[i] = !is_uniform ? 0 : N ? Real(1) / (N ? N : 1) : reciprocal(choices.at[i]);
    }
  }

  DEVICE Quad<float> weights(int action) const { return N ? kept_[action] : table_.read(action); }

  DEVICE Quad<Real> shares(int action) const {
    const Quad<float> stored = weights(action);
    Quad<Real> row;
    EACH(i, kColumns) {
      row.at[i] = multiply_add(Real(greater(stored.at[i], 0.f)), scale_.at[i], uniform_.at[i]);
      const Real lock = N ? Real(kFree) : locks_.template at<Real>(action, i);
      if (lock != Real(kFree)) row.at[i] = greater(lock, Real(0));
    }
    return row;
  }

  DEVICE bool is_barred(int action, int column) const {
    return !N && locks_.template at<Real>(action, column) == Real(kBarred);
  }

  // The mean of `values(action)`. Each action and its shares are given to `use` on the way.
  template <class Values, class Use>
  DEVICE Quad<Real> mean(int actions, Values values, Use use) const {
    Quad<Real> mean{};
    for_each_action<N>(actions, [&](int action) {
      const Quad<Real> share = shares(action);
      use(action, share);
      const Quad<Real> value = values(action);
      EACH(i, kColumns) mean.at[i] = multiply_add(share.at[i], value.at[i], mean.at[i]);
    });
    return mean;
  }

 private:
  const TableRows<kWidth> table_;
  const Locks locks_;
  Quad<float> kept_[N ? N : 1];
  Quad<Real> scale_, uniform_;
};

// The best of `values(action)`, for the hands that are not locked.
template <class Real, int N, class Values>
DEVICE Quad<Real> best_value(int actions, const Locks& locks, Values values) {
  Quad<Real> best, mean{};
  EACH(i, kColumns) best.at[i] = -FLT_MAX;
  for_each_action<N>(actions, [&](int action) {
    const Quad<Real> value = values(action);
    EACH(i, kColumns) {
      const Real lock = N ? Real(kFree) : locks.at<Real>(action, i);
      mean.at[i] = multiply_add(lock, value.at[i], mean.at[i]);
      if (lock != Real(kBarred))
        best.at[i] = lock < 0 ? greater(best.at[i], value.at[i]) : mean.at[i];
    }
  });
  return best;
}

// The rule at one decision: `Variant.update` and `Step.update`.
template <Width kWidth>
struct Learner {
  TableRows<kWidth> regrets, averages, predictions;
  const Step& step;
  bool is_predictive;

  // `plan` has been multiplied by the step's weight.
  DEVICE void add_plan(int action, Quad<float> average, const Quad<float>& plan) const {
    EACH(i, kColumns) average.at[i] += multiply_add(-average.at[i], step.average_decay, plan.at[i]);
    averages.write(action, average, step.dither);
  }

  // `weights` are those that were played.
  DEVICE void add_regret(int action, const Quad<float>& weights, const Quad<float>& value,
                         const Quad<float>& mean) const {
    auto denoised = [&](float sum, int i) {
      return fabsf(sum) <= fabsf(value.at[i]) * (4 * FLT_EPSILON) ? 0 : sum;
    };
    Quad<float> total = weights;
    if (is_predictive) total = regrets.read(action);
    EACH(i, kColumns) {
      const float discount = total.at[i] > 0 ? step.positive : step.negative;
      const float sum = multiply_add(total.at[i], discount, value.at[i] - mean.at[i]);
      total.at[i] = greater(denoised(sum, i), step.floor);
    }
    regrets.write(action, total, step.dither);
    if (!is_predictive) return;
    EACH(i, kColumns) {
      const float expected = (value.at[i] - mean.at[i]) * step.trust;
      total.at[i] = denoised(multiply_add(total.at[i], step.upcoming, expected), i);
    }
    predictions.write(action, total, step.dither);
  }
};

}  // namespace tcfr
