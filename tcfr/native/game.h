// A game in range form, read from what `description.py` writes. Every index is checked here, so
// the rest of the kernel trusts them.
#pragma once

#include <algorithm>
#include <vector>

#include "simd.h"

namespace tcfr {

constexpr int kCards = 52;
constexpr int kMostHands = 1326;
constexpr int kMostStages = 8;
constexpr int kMost = 1 << 26;  // of anything else

struct Refusal {
  const char* cause;
};

inline void require(bool holds, const char* cause) {
  if (!holds) throw Refusal{cause};
}

template <class T>
struct Span {
  const T* data = nullptr;
  int64_t size = 0;
  const T& operator[](int64_t index) const { return data[index]; }
  const T* begin() const { return data; }
  const T* end() const { return data + size; }
};

// Takes arrays in turn. Each is its length, and then its numbers padded to eight bytes.
class Reader {
 public:
  explicit Reader(Span<int64_t> words) : rest_(words) {}

  // A negative `length` stands for any.
  template <class T>
  Span<T> array(int64_t length = -1) {
    require(rest_.size > 0, "a game's description is cut short");
    int64_t size = rest_[0], room = (rest_.size - 1) * 8 / int64_t(sizeof(T));
    require(0 <= size && size <= room, "a game's description is cut short");
    require(length < 0 || size == length, "an array has the wrong length");
    Span<T> found{reinterpret_cast<const T*>(rest_.data + 1), size};
    int64_t taken = 1 + (size * sizeof(T) + 7) / 8;
    rest_ = {rest_.data + taken, rest_.size - taken};
    return found;
  }

  // Each is at least `low`, and under `high`.
  template <class T = int32_t>
  Span<T> indices(int64_t length, int low, int high) {
    Span<T> found = array<T>(length);
    bool is_out = found.size >= kMost;
    for (T index : found) is_out |= (index < low) | (index >= high);
    require(!is_out, "an index is out of range");
    return found;
  }

  int number(int low, int high) { return indices(1, low, high)[0]; }

 private:
  Span<int64_t> rest_;
};

constexpr uint64_t kPadding = uint64_t(1) << kCards;  // as a card that is always dealt

struct Hand {
  uint16_t index, cards[2];
};

struct Range {
  int hands, padded;
  std::vector<int16_t> cards;   // [padded, 2]
  Span<double> weights;         // [H] what each hand's root value counts for
  Span<double> met;             // [H] its weight, as the other player meets it
  Span<int16_t> permutations;   // [G, H] the first is the identity
  std::vector<uint64_t> masks;  // [padded] a bit for each of its cards
  // [padded] in an order where neighbours seldom share a card, and so wait for each other's sum
  std::vector<Hand> mixed;
  std::vector<int> same;  // [padded] the other's hand with these cards; else its `padded`
};

// Rows are a player's sequences, and then the roots.
struct Decision {
  int parent, first, actions;
  bool is_followed;  // by another of the player's decisions, or by a deal
};

struct Terminal {
  int rows[2];
  double folds[2];  // what each player wins from any hand
  double showdown;  // what either wins from a weaker hand, and loses to a stronger one
};

// What follows one root of a stage.
struct Subtree {
  std::vector<Decision> decisions[2];  // parents first
  std::vector<Terminal> terminals;
};

struct Stage {
  int sequences[2];
  std::vector<Subtree> subtrees;
  Span<int32_t> exits[2];  // [R'] the row that each root of the next stage follows
  double chance;           // of an outcome, given both hands
  int outcomes, num_places;
  std::vector<std::vector<int>> by_parent;  // the outcomes after each of the stage before
  Span<int32_t> dealt;                      // [K, 2] cards; -1 for none
  Span<int32_t> images;                     // [K, G] whether it stands for this relabelling of it
  Span<int32_t> board;                      // [K] its row of `places`
  Span<int16_t> places[2];                  // [B, H] each hand's strength, from 0
  Span<int16_t> classes[2];                 // [K, H] the first hand that is isomorphic; or empty
  Span<int32_t> lock;                       // [K] its row of `locks`; or empty
  Span<double> locks[2];                    // [L, S, H] negative where the player is free
};

enum Gadget { kNoGadget, kResolve, kMaxmargin };
enum Kind { kRegrets, kAverages, kPredictions };

struct Game {
  Range ranges[2];
  int symmetries, widest;  // the more padded hands
  std::vector<Stage> stages;
  bool is_zero_sum;
  Gadget gadget;
  Span<double> fees;  // [H] what player 1 pays to enter, where there is a gadget

  // The tables lie by kind, player and stage, each `[K, S, padded]`. A gadget's come first.
  int64_t starts[2][kMostStages];
  int64_t gadget_start, entries;  // of one kind

  explicit Game(Reader reader) {
    symmetries = reader.number(1, 25);
    for (Range& range : ranges) read_range(reader, range);
    widest = std::max(ranges[0].padded, ranges[1].padded);
    pair_hands();
    stages.resize(reader.number(1, kMostStages + 1));
    for (size_t index = 0; index < stages.size(); ++index) read_stage(reader, index);
    require(stages[0].outcomes == 1 && !stages.back().exits[0].size, "the stages do not join up");
    is_zero_sum = reader.number(0, 2);
    gadget = Gadget(reader.number(kNoGadget, kMaxmargin + 1));
    fees = reader.array<double>(gadget ? ranges[1].hands : 0);
    place_tables();
  }

 private:
  void read_range(Reader& reader, Range& range) {
    range.hands = reader.number(1, kMostHands + 1);
    range.padded = (range.hands + kRun - 1) / kRun * kRun;
    Span<int16_t> cards = reader.indices<int16_t>(2 * range.hands, 0, kCards);
    range.cards.assign(cards.begin(), cards.end());
    range.cards.resize(2 * range.padded);
    range.masks.assign(range.padded, kPadding);
    for (int offset = 0; offset < kRun; ++offset) {
      for (int hand = offset; hand < range.padded; hand += kRun) {
        uint16_t first = range.cards[2 * hand], second = range.cards[2 * hand + 1];
        if (hand < range.hands) range.masks[hand] = uint64_t(1) << first | uint64_t(1) << second;
        range.mixed.push_back({uint16_t(hand), {first, second}});
      }
    }
    range.weights = reader.array<double>(range.hands);
    range.met = reader.array<double>(range.hands);
    range.permutations = reader.indices<int16_t>(symmetries * range.hands, 0, range.hands);
  }

  void pair_hands() {
    for (int player : {0, 1}) {
      Range &own = ranges[player], &other = ranges[1 - player];
      auto key = [](Range& r, int hand) {
        return r.cards[2 * hand] * kCards + r.cards[2 * hand + 1];
      };
      std::vector<int> found(kCards * kCards, other.padded);
      for (int hand = 0; hand < other.hands; ++hand) found[key(other, hand)] = hand;
      own.same.assign(own.padded, other.padded);
      for (int hand = 0; hand < own.hands; ++hand) own.same[hand] = found[key(own, hand)];
    }
  }

  void read_stage(Reader& reader, size_t index) {
    Stage& stage = stages[index];
    stage.subtrees.resize(index ? stages[index - 1].exits[0].size : 1);
    std::vector<int> roots[2];  // of each row
    Span<int32_t> ends[2];
    for (int player : {0, 1}) {
      roots[player] = read_decisions(reader, stage, player);
      ends[player] = reader.indices(player ? ends[0].size : -1, 0, roots[player].size());
    }
    require(stage.exits[0].size == stage.exits[1].size, "the players have different deals");
    int64_t count = ends[0].size;
    Span<double> amounts = reader.array<double>(3 * count);
    for (int64_t end = 0; end < count; ++end) {
      int first = ends[0][end], second = ends[1][end];
      require(roots[0][first] == roots[1][second], "a terminal follows two roots");
      Terminal terminal{
          {first, second}, {amounts[3 * end], amounts[3 * end + 1]}, amounts[3 * end + 2]};
      stage.subtrees[roots[0][first]].terminals.push_back(terminal);
    }
    read_outcomes(reader, stage, index ? stages[index - 1].outcomes : 1);
  }

  // Returns the root of each row.
  static std::vector<int> read_decisions(Reader& reader, Stage& stage, int player) {
    Span<int32_t> actions = reader.indices(-1, 1, kMost);
    int64_t sequences = 0;
    for (int count : actions) sequences += count;
    require(sequences < kMost, "a stage has too many sequences");
    int rows = sequences + stage.subtrees.size();
    stage.sequences[player] = sequences;
    Span<int32_t> parents = reader.indices(actions.size, 0, rows);
    stage.exits[player] = reader.indices(-1, 0, rows);

    std::vector<int> roots(rows), leads_on(rows);
    for (int row = sequences; row < rows; ++row) roots[row] = row - sequences;
    for (int row : parents) leads_on[row] = true;
    for (int row : stage.exits[player]) leads_on[row] = true;
    for (int index = 0, first = 0; index < actions.size; first += actions[index++]) {
      Decision decision{parents[index], first, actions[index], false};
      require(decision.parent < first || decision.parent >= sequences,
              "a decision precedes its parent");
      for (int row = first; row < first + decision.actions; ++row) {
        roots[row] = roots[decision.parent];
        decision.is_followed |= leads_on[row];
      }
      stage.subtrees[roots[first]].decisions[player].push_back(decision);
    }
    return roots;
  }

  void read_outcomes(Reader& reader, Stage& stage, int earlier) {
    stage.chance = reader.array<double>(1)[0];
    Span<int32_t> parents = reader.indices(-1, 0, earlier);
    int64_t count = stage.outcomes = parents.size;
    stage.by_parent.resize(earlier);
    for (int outcome = 0; outcome < count; ++outcome)
      stage.by_parent[parents[outcome]].push_back(outcome);
    stage.dealt = reader.indices(2 * count, -1, kCards);
    stage.images = reader.indices(symmetries * count, 0, 2);

    int64_t boards = reader.number(1, kMost), patterns = reader.number(0, kMost);
    stage.num_places = reader.number(1, 2 * kMostHands + 1);
    bool has_classes = reader.number(0, 2);
    stage.board = reader.indices(count, 0, boards);
    stage.lock = reader.indices(patterns ? count : 0, 0, patterns);
    for (int player : {0, 1}) {
      int hands = ranges[player].hands;
      stage.places[player] = reader.indices<int16_t>(boards * hands, 0, stage.num_places);
      stage.classes[player] = reader.indices<int16_t>(has_classes * count * hands, 0, hands);
      stage.locks[player] = reader.array<double>(patterns * stage.sequences[player] * hands);
    }
  }

  void place_tables() {
    entries = 0;
    for (int player : {0, 1}) {
      int64_t padded = ranges[player].padded;
      gadget_start = entries;  // player 0 has one row there, which is never used
      entries += (gadget == kResolve && player ? 2 : gadget != kNoGadget) * padded;
      for (size_t index = 0; index < stages.size(); ++index) {
        starts[player][index] = entries;
        entries += padded * stages[index].outcomes * stages[index].sequences[player];
        require(entries < int64_t(1) << 56, "the tables are too large");
      }
    }
  }
};

}  // namespace tcfr
