// A stage's tree as it is described, and the part of it that is legal in one game.
#pragma once

#include <algorithm>
#include <iterator>
#include <vector>

#include "reader.h"

namespace tcfr {

constexpr int kAmounts = 6;  // of a terminal, as in `RangeStage`

// Arrays are by player. A player's rows are their sequences, and then the roots.
struct Tree {
  int roots = 0, sequences[2] = {};
  std::vector<int32_t> actions[2], parents[2];  // of each decision
  std::vector<int32_t> exits[2], ends[2];       // the row before each deal, and each terminal
  std::vector<double> amounts;                  // [T, 3, 2]

  Tree() = default;

  Tree(Reader& reader, int roots) : roots(roots) {
    auto copy = [](auto span) { return std::vector(span.begin(), span.end()); };
    for (int player : {0, 1}) {
      actions[player] = copy(reader.indices(-1, 1, kMost));
      int64_t count = 0;
      for (int more : actions[player]) count += more;
      require(count < kMost, "a stage has too many sequences");
      const int rows = (sequences[player] = count) + roots;
      parents[player] = copy(reader.indices(actions[player].size(), 0, rows));
      exits[player] = copy(reader.indices(player ? int64_t(exits[0].size()) : -1, 0, rows));
      ends[player] = copy(reader.indices(player ? int64_t(ends[0].size()) : -1, 0, rows));
    }
    amounts = copy(reader.array<double>(kAmounts * ends[0].size()));
  }
};

// One game's part of `GameNumbers`, as `traced.py` lays it out. Each array is taken in turn.
struct Numbers {
  Span<float> floats;  // both ranges, each stage's amounts, and any fees
  Span<uint8_t> is_legal;
  Span<int16_t> places;
};

// Drops what is not legal, stage by stage, and each decision that is left with one action.
class Pruner {
 public:
  // In the first stage, by player: the new row of each described sequence, or -1 if it has none.
  std::vector<int> first_rows[2];

  Tree prune(const Tree& whole, Numbers& numbers) {
    Tree tree;
    for (int root : roots_) tree.roots += root >= 0;
    std::vector<int> rows[2];
    for (int player : {0, 1})
      rows[player] = keep_decisions(whole, player, numbers.is_legal, tree);
    auto keep = [&](const std::vector<int32_t>* from, size_t index, std::vector<int32_t>* to) {
      const int first = rows[0][from[0][index]], second = rows[1][from[1][index]];
      if (first < 0 || second < 0) return false;
      return to[0].push_back(first), to[1].push_back(second), true;
    };
    const Span<float> amounts = numbers.floats.take(whole.amounts.size());
    for (size_t end = 0; end < whole.ends[0].size(); ++end) {
      if (keep(whole.ends, end, tree.ends))
        std::copy_n(&amounts[kAmounts * end], kAmounts, std::back_inserter(tree.amounts));
    }
    roots_.clear(), is_first_ = false;
    for (size_t exit = 0; exit < whole.exits[0].size(); ++exit)
      roots_.push_back(keep(whole.exits, exit, tree.exits) ? int(tree.exits[0].size()) - 1 : -1);
    return tree;
  }

 private:
  // Returns the row that each described one becomes, or -1.
  std::vector<int> keep_decisions(const Tree& whole, int player, Span<uint8_t>& flags, Tree& tree) {
    const Span<uint8_t> is_legal = flags.take(whole.sequences[player]);
    std::vector<int> counts, rows(is_legal.size, -1), stored = rows;
    const uint8_t* flag = is_legal.data;
    for (int actions : whole.actions[player]) {
      counts.push_back(actions - std::count(flag, flag + actions, 0)), flag += actions;
      tree.sequences[player] += counts.back() > 1 ? counts.back() : 0;
    }
    for (int root : roots_) rows.push_back(root < 0 ? -1 : tree.sequences[player] + root);
    for (int index = 0, row = 0, next = 0; index < int(counts.size()); ++index) {
      const int count = counts[index], parent = rows[whole.parents[player][index]];
      require(!count || parent >= 0, "a legal action follows one that is not");
      if (count > 1) tree.actions[player].push_back(count), tree.parents[player].push_back(parent);
      for (const int end = row + whole.actions[player][index]; row < end; ++row) {
        if (is_legal[row]) rows[row] = count > 1 ? stored[row] = next++ : parent;
      }
    }
    if (is_first_) first_rows[player] = stored;
    return rows;
  }

  std::vector<int> roots_{0};  // the new number of each described root of the next stage, or -1
  bool is_first_ = true;
};

}  // namespace tcfr
