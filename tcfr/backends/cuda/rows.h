// A block's shared memory: its rows, and room for sums over a row.
#pragma once

#include "records.h"

namespace tcfr {

constexpr int kMostWarps = 16, kCardSlots = 64, kTotals = kCardSlots + kMostWarps;
constexpr int kHeaderBytes = 512;

// Combines `value` with those of the `earlier` lanes before this one, of at most 2^`kSteps` - 1.
template <int kSteps, class Real, class Combine>
DEVICE Real scan_lanes(Real value, int earlier, Combine combine) {
  EACH(step, kSteps) {
    const Real other = __shfl_up_sync(kWholeWarp, value, 1 << step);
    if (earlier >= 1 << step) value = combine(value, other);
  }
  return value;
}

struct Add {
  template <class Real>
  DEVICE Real operator()(Real a, Real b) const {
    return a + b;
  }
};

// A row has a number for each live hand, and lies in a slot. A thread owns the same four columns
// of every row, so it needs a barrier only to read another's. The slots that do not fit in shared
// memory are in the device's.
template <class Real, bool kSpills>
class Rows {
 public:
  using Row = Quad<Real>;

  // `launches.py` adds up the same sizes.
  DEVICE Rows(const Context& context, View<char> shared) : c_(context), shared_(shared) {
    const int thread = thread_index();
    ROLLED for (int at = thread; at < kTotals; at += c_.threads) numbers(0, kTotals)[at] = 0;
    ROLLED for (int at = thread; at < c_.slots; at += c_.threads) slot(at)[0] = Row{};
  }

  template <class Header>
  DEVICE Header& header() const {
    static_assert(sizeof(Header) <= kHeaderBytes);
    return shared_.as<Header>()[0];
  }

  DEVICE View<Real> card_totals() const { return numbers(0, kCardSlots); }
  DEVICE View<Real> warp_totals() const { return numbers(kCardSlots, kMostWarps); }
  DEVICE View<Real> overall_sums() const { return numbers(kTotals, kColumns * c_.threads); }
  DEVICE View<Real> card_sums() const {
    return numbers(kTotals + kColumns * c_.threads, kEntries * (c_.threads + kSkew));
  }
  DEVICE int threads() const { return c_.threads; }

  // It begins with a quad of zeros.
  DEVICE View<Row> slot(int index) const {
    if (kSpills && index >= c_.resident) {
      const int64_t spilled = int64_t(blockIdx.x) * (c_.slots - c_.resident) + index - c_.resident;
      return c_.held<Row>(c_.region).row(spilled, int64_t(c_.stride));
    }
    const int first = kTotals + kEntries * kSkew + (kColumns + kEntries) * c_.threads;
    return numbers(first, kColumns * c_.stride * c_.resident)
        .template as<Row>()
        .row(index, c_.stride);
  }

  // This thread's columns.
  DEVICE Row& operator[](int index) const { return slot(index)[1 + thread_index()]; }

  // Any column; -1 for a zero.
  DEVICE Real at(int index, int column) const {
    return slot(index).template as<Real>()[kColumns + column];
  }

  DEVICE void put(int index, Row row, bool adds) const {
    if (adds) {
      const Row before = (*this)[index];
      EACH(i, kColumns) row.at[i] += before.at[i];
    }
    (*this)[index] = row;
  }

  // All threads' `value`, combined in a fixed order.
  template <class Combine>
  DEVICE double reduce(double value, Combine combine) const {
    const View<double> parts = card_sums().template as<double>();
    value = scan_lanes<5>(value, thread_index() % 32, combine);
    __syncthreads();
    if (thread_index() % 32 == 31) parts[thread_index() / 32] = value;
    __syncthreads();
    value = parts[0];
    ROLLED for (int warp = 1; warp < c_.threads / 32; ++warp) value = combine(value, parts[warp]);
    return value;
  }

 private:
  DEVICE View<Real> numbers(int first, int count) const {
    return shared_.as<Real>().slice(int(kHeaderBytes / sizeof(Real)) + first, count);
  }

  const Context& c_;
  const View<char> shared_;
};

}  // namespace tcfr
