// Folds and showdowns, in time linear in the hands.
//
// A hand meets all of the other range, less the hands that hold either of its cards. So a showdown
// is two running sums from the weakest hand: one over all hands, and one over each card's. Both are
// centred on half their total. Weaker less stronger is then the sum of the two around a hand's
// ties, and those ties are the difference.
#pragma once

#include "rows.h"

namespace tcfr {

// A fold's and a showdown's, each as a float and what rounding to it has left out.
struct alignas(16) Amounts {
  float rounded[2], rest[2];
};

template <class Real>
class Payoff {
  using Row = Quad<Real>;

 public:
  // A thread keeps its hands' matchups in registers. There is no room for its list of hands too.
  DEVICE void select(const Context& c, const Side& side, int64_t board) {
    const int64_t threads = c.threads;
    const auto matchups = c.held<Matchup>(side.matchups).row(board, kColumns * threads);
    EACH(i, kColumns) matchups_[i] = load_streaming(matchups[i * c.threads + thread_index()]);
    segment_ = c.held<uint32_t>(side.segments).row(board, threads)[thread_index()];
  }

  // What one row of the other's reach pays: at a fold, at a showdown, or at both.
  template <class Rows>
  DEVICE void pay(const Instruction& op, const Amounts& given, View<const ListPart> lists,
                  const Rows& rows, bool has_own, bool has_other) const {
    const int fold = op.target(), showdown = op.extra, warp = thread_index() / 32;
    const Amounts amounts = given;
    ListPart list[kListParts];
    EACH(part, kListParts) list[part] = lists[part * rows.threads() + thread_index()];
    const Row reach = has_other ? rows[op.source()] : Row{};
    const Real own_sum = (reach.at[0] + reach.at[1]) + (reach.at[2] + reach.at[3]);
    const Real running = scan_lanes<5>(own_sum, thread_index() % 32, Add{});
    if (thread_index() % 32 == 31) rows.warp_totals()[warp] = running;
    if (!__syncthreads_or(own_sum > 0)) {
      if (has_own && fold != kNoSlot && !op.has(kAdds)) rows[fold] = Row{};
      if (has_own && showdown != kNoSlot && !op.has(kSecondAdds)) rows[showdown] = Row{};
      return;
    }

    const View<Real> all = rows.slot(op.source()).template as<Real>();
    if (opaque(segment_) >> 24) sum_by_card(all, list, rows, fold != kNoSlot, showdown != kNoSlot);
    Real total = 0, before = running - own_sum;
    ROLLED for (int first = 0; first < rows.threads() / 32; first += kColumns) {
      const Row parts = rows.warp_totals().template as<Row>()[first / kColumns];
      EACH(i, kColumns) total += parts.at[i], before += first + i < warp ? parts.at[i] : 0;
    }
    Row row{}, twins{};
    if (showdown != kNoSlot) {
      before -= total / 2;
      EACH(i, kColumns) row.at[i] = before, before += reach.at[i];
      rows.overall_sums().template as<Row>()[thread_index()] = row;
    }
    if (has_own && (fold != kNoSlot || op.has(kPaysTies))) {
      EACH(i, kColumns) twins.at[i] = read(all, matchups_[i].cards_and_twin, 1);
    }
    __syncthreads();

    if (op.has(kPaysTies)) {
      if (!has_own) return;
      EACH(i, kColumns) {
        const Matchup& matchup = matchups_[i];
        const Real blocked = between(rows.card_sums(), matchup.by_card[0]) +
                             between(rows.card_sums(), matchup.by_card[1]);
        const Real tied = between(rows.overall_sums(), matchup.overall) - blocked + twins.at[i];
        row.at[i] = amount_of(amounts, 1) * tied;
      }
      return rows.put(showdown, row, op.has(kSecondAdds));
    }
    if (has_own && fold != kNoSlot) {
      const Real amount = amount_of(amounts, 0);
      EACH(i, kColumns) {
        const uint32_t cards = opaque(matchups_[i].cards_and_twin);
        const Real blocked = rows.card_totals()[cards & 255] + rows.card_totals()[cards >> 8 & 255];
        row.at[i] = amount * (total - blocked + twins.at[i]);
      }
      rows.put(fold, row, op.has(kAdds));
    }
    if (has_own && showdown != kNoSlot) {
      const Real amount = amount_of(amounts, 1);
      EACH(i, kColumns) {
        const Matchup& matchup = matchups_[i];
        const Real blocked = around(rows.card_sums(), matchup.by_card[0]) +
                             around(rows.card_sums(), matchup.by_card[1]);
        row.at[i] = amount * (around(rows.overall_sums(), matchup.overall) - blocked);
      }
      rows.put(showdown, row, op.has(kSecondAdds));
    }
  }

 private:
  // A card's hands are shared among a few neighbouring lanes.
  template <class Rows>
  DEVICE void sum_by_card(View<Real> reach, const ListPart* list, const Rows& rows, bool folds,
                          bool shows) const {
    const uint32_t segment = opaque(segment_);
    Real sums[kEntries + 1] = {};
    EACH(i, kEntries) sums[i + 1] = sums[i] + read(reach, list[i / 4].words[i / 2 % 2], i % 2);
    const Real running = scan_lanes<3>(sums[kEntries], segment & 255, Add{});
    const Real total = __shfl_sync(kWholeWarp, running, segment >> 8 & 255);
    const int card = segment >> 16 & 255;
    if (folds && !(segment & 255) && card < kCards) rows.card_totals()[card] = total;
    if (!shows) return;
    const Real before = running - sums[kEntries] - total / 2;
    EACH(i, kEntries)
    rows.card_sums()[card_sum_at(thread_index(), i, rows.threads())] = before + sums[i];
  }

  DEVICE static Real amount_of(const Amounts& amounts, int which) {
    const Real rounded = amounts.rounded[which];
    return sizeof(Real) == sizeof(float) ? rounded : rounded + amounts.rest[which];
  }

  DEVICE static Real read(View<Real> numbers, uint32_t offsets, int half) {
    offsets = opaque(offsets);
    const uint32_t offset =
        (half ? offsets >> 16 : offsets & 0xffff) * (sizeof(Real) / sizeof(float));
    return numbers.template as<char>().slice(offset, sizeof(Real)).template as<Real>()[0];
  }

  DEVICE static Real around(View<Real> sums, uint32_t offsets) {
    return read(sums, offsets, 0) + read(sums, offsets, 1);
  }

  DEVICE static Real between(View<Real> sums, uint32_t offsets) {
    return read(sums, offsets, 1) - read(sums, offsets, 0);
  }

  Matchup matchups_[kColumns];
  uint32_t segment_;
};

}  // namespace tcfr
