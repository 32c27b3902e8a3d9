// Fetches the rows of a table shortly before they are needed.
//
// They are too short for the processor to do so itself. The hot loops ask for a line at a time, so
// that waiting for memory overlaps with their arithmetic.
#pragma once

#include <tuple>
#include <vector>

#include "simd.h"

namespace tcfr {

class Prefetcher {
 public:
  void clear() { waiting_.clear(), taken_ = 0, at_ = end_ = nullptr; }

  void expect(const void* start, size_t bytes) {
    waiting_.emplace_back(static_cast<const char*>(start), static_cast<const char*>(start) + bytes);
  }

  size_t expected() const { return waiting_.size(); }

  // Fetches all that is left of the first `count` that were expected.
  void catch_up(size_t count) {
    while (taken_ < count || (taken_ == count && at_ < end_)) fetch();
  }

  ALWAYS_INLINE void fetch(int lines = 1) {
    if (at_ < end_) {
#pragma GCC unroll 4
      for (int line = 0; line < lines; ++line) __builtin_prefetch(at_ + line * kLine, 0, 2);
      at_ += lines * kLine;
    } else if (taken_ < waiting_.size()) {
      std::tie(at_, end_) = waiting_[taken_++];
    }
  }

 private:
  static constexpr int kLine = 64;
  std::vector<std::pair<const char*, const char*>> waiting_;
  size_t taken_ = 0;
  const char *at_ = nullptr, *end_ = nullptr;
};

}  // namespace tcfr
