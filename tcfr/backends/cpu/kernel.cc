// The calls that JAX makes.
//
// They use XLA's C interface, since its C++ one would double the time that a first build takes.
#include <sys/mman.h>

#include <cstring>

#include "root.h"
#include "xla/ffi/api/c_api.h"

namespace tcfr {

namespace {

template <class T>
Span<T> span_of(const void* given) {
  auto* buffer = static_cast<const XLA_FFI_Buffer*>(given);
  require(buffer->dtype == XLA_FFI_DataType_U32, "a buffer is not of uint32");
  require(reinterpret_cast<uintptr_t>(buffer->data) % alignof(T) == 0, "a buffer is not aligned");
  int64_t bytes = 4;
  for (int axis = 0; axis < buffer->rank; ++axis) bytes *= buffer->dims[axis];
  return {static_cast<const T*>(buffer->data), bytes / int64_t(sizeof(T))};
}

// What is asked of one game, as `calls.py` lays it out.
struct Order {
  int64_t description, tables;  // where they begin, in words of eight bytes and in runs of hands
  int64_t first_step, count;    // a count of zero asks for nothing
};

struct Options {
  int64_t threads, threads_each;  // that take a game each; that share one game's boards
  int64_t is_compressed, is_predictive;
  int64_t is_last, is_float64, wanted;  // for an evaluation
};

enum Wanted { kTotals, kHands, kRecords, kBestRecords };

Options options_of(const void* buffer) {
  Span<Options> given = span_of<Options>(buffer);
  require(given.size == 1, "the options are not those of this kernel");
  for (int64_t threads : {given[0].threads, given[0].threads_each}) {
    require(0 < threads && threads < kMost, "the threads are out of range");
  }
  return given[0];
}

struct alignas(sizeof(Floats)) Block {
  char bytes[sizeof(Floats)];
};

class Call {
 public:
  explicit Call(const XLA_FFI_CallFrame& frame, int arguments) {
    require(frame.args.size == arguments && frame.rets.size == 1,
            "the arguments are not those of this call");
    tables_ = span_of<Block>(frame.args.args[0]);
    descriptions_ = span_of<int64_t>(frame.args.args[1]);
    orders = span_of<Order>(frame.args.args[2]);
    options = options_of(frame.args.args[3]);
  }

  const void* tables() const { return tables_.data; }

  // Calls `function(index, game, storage, threads)` for each game that something is asked of.
  template <class Function>
  void for_each_game(Function function) const {
    std::vector<int> asked;
    for (int index = 0; index < orders.size; ++index) {
      if (orders[index].count) asked.push_back(index);
    }
    Workers(std::min<int64_t>(options.threads, asked.size())).run(asked.size(), [&](int task, int) {
      const Order& order = orders[asked[task]];
      require(0 <= order.description && order.description < descriptions_.size,
              "a game is missing");
      Game game(
          Reader({descriptions_.data + order.description, descriptions_.size - order.description}));
      function(asked[task], game, storage(game, order), options.threads_each);
    });
  }

  Span<Order> orders;
  Options options;

 private:
  Storage storage(const Game& game, const Order& order) const {
    const int64_t run = kRun * (options.is_compressed ? 2 : 4),
                  runs = tables_.size * sizeof(Block) / run;
    const int64_t needed = game.entries / kRun * (options.is_predictive ? 3 : 2);
    require(0 <= order.tables && order.tables <= runs - needed,
            "the tables are too small for their game");
    char* bytes =
        const_cast<char*>(reinterpret_cast<const char*>(tables_.data)) + order.tables * run;
    return {bytes, bool(options.is_compressed), bool(options.is_predictive)};
  }

  Span<Block> tables_;
  Span<int64_t> descriptions_;
};

// New tables. On huge pages they are made sooner, and streamed faster.
void zeros(const XLA_FFI_CallFrame& frame) {
  require(frame.args.size == 1 && frame.rets.size == 1, "the arguments are not those of this call");
  const Span<char> tables = span_of<char>(frame.rets.rets[0]);
  char* bytes = const_cast<char*>(tables.data);
  constexpr int64_t page = 2 << 20, part = 8 * page;
#ifdef MADV_HUGEPAGE
  const int64_t skipped = -reinterpret_cast<uintptr_t>(bytes) % page;
  if (skipped < tables.size)
    madvise(bytes + skipped, (tables.size - skipped) / page * page, MADV_HUGEPAGE);
#endif
  const int64_t parts = (tables.size + part - 1) / part;
  Workers(std::min(parts, options_of(frame.args.args[0]).threads)).run(parts, [&](int task, int) {
    std::memset(bytes + task * part, 0, std::min(part, tables.size - task * part));
  });
}

// Runs each game's iterations, in place.
void advance(const XLA_FFI_CallFrame& frame) {
  const Call call(frame, 5);
  const Span<Step> steps = span_of<Step>(frame.args.args[4]);
  require(span_of<Block>(frame.rets.rets[0]).data == call.tables(),
          "the tables are not updated in place");
  call.for_each_game([&](int index, const Game& game, Storage storage, int threads) {
    const Order& order = call.orders[index];
    require(
        0 <= order.count && 0 <= order.first_step && order.first_step <= steps.size - order.count,
        "an iteration has no step");
    Root<float> root(game, threads);
    Kind played = storage.is_predictive ? kPredictions : kRegrets;
    for (int64_t done = 0; done < order.count; ++done) {
      for (int player : {0, 1})
        root.run({storage, played, kUpdate, player, steps[order.first_step + done]});
    }
  });
}

// Where each stage's part of `Pass::records` begins within `row`.
std::vector<double*> records_in(double* row, int64_t width, const Game& game, int player) {
  std::vector<double*> starts;
  for (size_t index = 0; index + 1 < game.stages.size(); ++index) {
    const Stage& stage = game.stages[index];
    const int64_t rows = stage.outcomes * (stage.subtrees.size() + stage.exits[0].size);
    require(rows <= width / game.ranges[player].hands, "there is no room for the results");
    starts.push_back(row);
    row += rows * game.ranges[player].hands, width -= rows * game.ranges[player].hands;
  }
  return starts;
}

// For each game and player: the value and the gain of a best response, or what else is wanted.
template <class Real>
void evaluate_in(const Call& call, Span<double> results) {
  const int64_t width = results.size / std::max<int64_t>(2 * call.orders.size, 1);
  double* found = const_cast<double*>(results.data);
  std::fill_n(found, results.size, 0.0);
  call.for_each_game([&](int index, const Game& game, Storage storage, int threads) {
    Root<Real> root(game, threads);
    Kind played = !call.options.is_last   ? kAverages
                  : storage.is_predictive ? kPredictions
                                          : kRegrets;
    for (int player : {0, 1}) {
      const int hands = game.ranges[player].hands;
      const int64_t wanted = call.options.wanted;
      require(width >= (wanted == kHands ? hands : 2), "there is no room for the results");
      double* row = found + (2 * index + player) * width;
      if (wanted == kRecords || wanted == kBestRecords) {
        const Goal goal = wanted == kRecords ? kValues : kBestResponse;
        root.run({storage,
                  played,
                  goal,
                  player,
                  {},
                  false,
                  records_in(row, width, game, player).data()});
        continue;
      }
      if (wanted == kHands) {
        root.run({storage, played, kValues, player, {}});
        for (int hand = 0; hand < hands; ++hand) row[hand] = root.value(hand);
        continue;
      }
      const bool is_known = player && game.is_zero_sum;
      root.run({storage, played, kBestResponse, player, {}, !is_known});
      row[0] = is_known ? -row[-width] : root.won();
      row[1] = std::max(root.best(player) - row[0], 0.0);
    }
  });
}

void evaluate(const XLA_FFI_CallFrame& frame) {
  const Call call(frame, 4);
  (call.options.is_float64 ? evaluate_in<double>
                           : evaluate_in<float>)(call, span_of<double>(frame.rets.rets[0]));
}

XLA_FFI_Error* handled(XLA_FFI_CallFrame* frame, void (*function)(const XLA_FFI_CallFrame&)) {
  if (frame->extension_start && frame->extension_start->type == XLA_FFI_Extension_Metadata) {
    XLA_FFI_Metadata* metadata =
        reinterpret_cast<XLA_FFI_Metadata_Extension*>(frame->extension_start)->metadata;
    metadata->api_version = {XLA_FFI_Api_Version_STRUCT_SIZE, nullptr, XLA_FFI_API_MAJOR,
                             XLA_FFI_API_MINOR};
    metadata->traits = 0;
    return nullptr;
  }
  XLA_FFI_Error_Create_Args error{XLA_FFI_Error_Create_Args_STRUCT_SIZE, nullptr,
                                  "Out of memory in the kernel",
                                  XLA_FFI_Error_Code_RESOURCE_EXHAUSTED};
  try {
    function(*frame);
    return nullptr;
  } catch (const Refusal& refusal) {
    error.message = refusal.cause, error.errc = XLA_FFI_Error_Code_INVALID_ARGUMENT;
  } catch (const std::exception&) {  // only an allocation throws one
  }
  return frame->api->XLA_FFI_Error_Create(&error);
}

}  // namespace
}  // namespace tcfr

#define EXPORTED extern "C" __attribute__((visibility("default")))

EXPORTED XLA_FFI_Error* tcfr_zeros(XLA_FFI_CallFrame* frame) {
  return tcfr::handled(frame, tcfr::zeros);
}
EXPORTED XLA_FFI_Error* tcfr_advance(XLA_FFI_CallFrame* frame) {
  return tcfr::handled(frame, tcfr::advance);
}
EXPORTED XLA_FFI_Error* tcfr_evaluate(XLA_FFI_CallFrame* frame) {
  return tcfr::handled(frame, tcfr::evaluate);
}
