// What the host tells the kernel. `records.py` has the same structures, and explains their fields.
#pragma once

#include "../step.h"
#include "platform.h"

namespace tcfr {

constexpr int kColumns = 4;   // of a row, for each thread
constexpr int kEntries = 12;  // of one card's list of hands, for each thread
constexpr int kCards = 54;
constexpr int kNoSlot = 0xffff;
constexpr int kAfterRounds = -1;
constexpr double kFree = -1, kBarred = -2;  // among locks

enum Kernel { kIndex, kVisit, kCollect, kRead, kWrite, kFetch, kReceive };
enum Goal { kUpdate, kRespond, kFollow, kDescend };
enum Kind { kRegrets, kAverages, kPredictions };
enum Output { kNothing, kFigures, kHands, kRecords };
enum Vector { kWeights, kMet, kEntryValues, kCharges };

enum Operation {
  kPay,
  kDown,
  kUp,
  kLoadReach,
  kLoadExit,
  kLoadVector,
  kLoadConstant,
  kStoreRoot,
  kStoreExit,
  kFinish,
  kSum,
  kHandDown,
  kHandUp,
};

enum Flag { kIsOther = 1, kAdds = 2, kSecondAdds = 4, kIsConstrained = 8, kPaysTies = 16 };

// A `kDown` or a `kUp` is followed by a slot for each action, padded to whole instructions.
// Fields share words, so that it takes four registers.
struct alignas(16) Instruction {
  uint32_t head, slots, index;
  uint32_t extra;  // a payoff's second target; or for a decision, which rows to prefetch

  DEVICE int operation() const { return head & 255; }
  DEVICE bool has(Flag flag) const { return head & flag << 8; }
  DEVICE int side() const { return has(kIsOther); }
  DEVICE int actions() const { return head >> 16; }
  DEVICE int source() const { return slots & 0xffff; }
  DEVICE int target() const { return slots >> 16; }
};

// Four numbers of 16 bits, in two registers.
template <class T>
struct alignas(8) Packed {
  uint32_t words[2];
  DEVICE int operator[](int index) const { return T(words[index / 2] >> index % 2 * 16); }
};

struct Array {
  int64_t offset, bytes;
};

struct Side {
  int64_t hands, padded, width, rows, locked;
  // In the description.
  Array cards, lanes, vectors[4], symmetries, places, classes, next_in_class;
  Array programs[4], starts[4], amounts, lock_rows, locks, is_fixed;
  // In the memory.
  Array hand_at, column_of, matchups, lists, segments, tables[3];
  Array arriving[2], exit_reach[2], exit_values, root_values;
};

struct Stage {
  Side sides[2];
  int64_t game, roots, exits, threads, images_each;
  Array parent, board, copies, images, lock, runs, next_runs;  // in the description
  Array sums, next_sums;                                       // in the memory
};

struct alignas(16) Task {
  int32_t stage, unit, first, last;
};

struct Order {
  int32_t first_step, count;
};

struct Launch {
  int32_t kernel, blocks, threads, shared_bytes, num_tasks;
  int32_t player, goal, kind, output, round, passes;
  int32_t stride, slots, resident;
  int32_t is_float64, is_compressed, is_predictive, rounds;
  int32_t stage, first_outcome, first_row, rows;
  Array stages, tasks, region, transfer;
};

// A launch, and the buffers of its call.
struct Context : Launch {
  View<const char> description, given;
  View<const Order> orders;
  View<const Step> steps;
  View<char> memory, result;

  template <class T>
  DEVICE View<const T> described(const Array& array) const {
    return description.slice(array.offset, array.bytes).as<const T>();
  }

  template <class T>
  DEVICE View<T> held(const Array& array) const {
    return memory.slice(array.offset, array.bytes).as<T>();
  }

  DEVICE const Stage& stage_at(int index) const { return described<Stage>(stages)[index]; }
};

// A thread's list is the offsets of `kEntries` hands with one card, in parts of four.
using ListPart = Packed<uint16_t>;
constexpr int kListParts = kEntries / 4;

// Where the running sum before an entry of a thread's list is kept. Hands of like strength read
// like entries of many cards' lists, and this skew spreads those over the banks of shared memory.
constexpr int kSkew = 3;
DEVICE int card_sum_at(int thread, int entry, int threads) {
  return entry * (threads + kSkew) + thread;
}

// One thread's columns of a row.
template <class T>
struct alignas(16) Quad {
  T at[kColumns];
};

// Where a hand reads the other player's sums, as byte offsets in float32. Each of the first three
// words is a pair, which brackets the hands that tie with it.
struct alignas(16) Matchup {
  uint32_t overall, by_card[2];
  uint32_t cards_and_twin;  // a byte for each card; then the other's hand with the same cards
};

}  // namespace tcfr
