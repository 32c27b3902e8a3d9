// Fetches the tables shortly before they are needed.
//
// They are read in bursts, between which the processor would leave the memory idle. The hot loops
// ask for a few lines at a time, so that waiting for memory overlaps with their arithmetic.
#pragma once

#include <tuple>

#include "simd.h"

namespace tcfr {

class Prefetcher {
 public:
  // It may lie past the end of the tables, since a prefetch never faults.
  void expect(const void* table, size_t from, size_t to) {
    const uintptr_t start = reinterpret_cast<uintptr_t>(table);
    if (from >= to) return;
    waiting_[expected_++ % kRoom] = {start + from, start + to};
    if (expected_ - taken_ > kRoom) ++taken_;  // it is too late for that one
  }

  ALWAYS_INLINE void fetch(int lines) {
    if (at_ < end_) {
#pragma GCC unroll 16
      for (int line = 0; line < lines; ++line)
        __builtin_prefetch(reinterpret_cast<const void*>(at_ + line * kLine), 0, 2);
      at_ += lines * kLine;
    } else if (taken_ < expected_) {
      std::tie(at_, end_) = waiting_[taken_++ % kRoom];
    }
  }

 private:
  static constexpr int kLine = 64, kRoom = 64;
  std::pair<uintptr_t, uintptr_t> waiting_[kRoom];
  size_t expected_ = 0, taken_ = 0;
  uintptr_t at_ = 0, end_ = 0;
};

}  // namespace tcfr
