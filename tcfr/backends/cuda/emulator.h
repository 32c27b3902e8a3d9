// Runs a block's threads as fibres on one core, so that the kernel's source is tested with no GPU.
//
// A warp runs on to its next barrier before the next warp starts, in an order that alternates, and
// shared memory begins as NaN. So a missing barrier or an unwritten row changes the answer.
#pragma once

#include <ucontext.h>

#include <cstddef>
#include <cstring>
#include <functional>
#include <memory>
#include <vector>

namespace emulator {

constexpr int kMostThreads = 1024, kLanes = 32, kMostShuffles = 16;
constexpr size_t kStackBytes = 64 << 10;

struct Index {
  int x;
};

struct Fibre {
  void* registers[5];
  int shuffles;                   // since it last waited
  double offered[kMostShuffles];  // in each of those
  int exchanges;                  // in all
  double exchanged[2];            // in the last two of those
};

struct Machine {
  Index thread, block, threads, blocks;
  Fibre fibres[kMostThreads];
  void* caller[5];
  std::vector<std::unique_ptr<char[]>> stacks;
  std::function<void()> body;
  int first_warp, step, finished;
  bool votes, verdict;
  const char* fault;
};

inline thread_local Machine* machine;

[[noreturn]] __attribute__((noinline)) inline void jump(void** to) { __builtin_longjmp(to, 1); }

__attribute__((noinline)) inline void transfer(void** from, void** to) {
  if (!__builtin_setjmp(from)) jump(to);
}

[[noreturn]] inline void fail(const char* fault) {
  machine->fault = fault;
  jump(machine->caller);
}

// Passes on to the next thread, and returns once the whole warp or block has come as far.
inline void wait(bool for_block) {
  Machine& m = *machine;
  Fibre& fibre = m.fibres[m.thread.x];
  fibre.shuffles = 0;
  if (++m.thread.x % kLanes == 0) {
    m.thread.x += for_block ? m.step - kLanes : -kLanes;
    if (m.thread.x < 0 || m.thread.x == m.threads.x) {
      m.thread.x = m.first_warp, m.verdict = m.votes, m.votes = false;
      if (m.finished == m.threads.x) return transfer(fibre.registers, m.caller);
      if (m.finished) fail("some threads left a barrier out");
    }
  }
  transfer(fibre.registers, m.fibres[m.thread.x].registers);
}

inline void run_fibre() {
  transfer(machine->fibres[machine->stacks.size() - 1].registers, machine->caller);
  for (;;) machine->body(), ++machine->finished, wait(true);
}

__attribute__((noinline)) inline void add_fibre() {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = machine->stacks.emplace_back(new char[kStackBytes]).get();
  context.uc_stack.ss_size = kStackBytes;
  makecontext(&context, run_fibre, 0);
  if (!__builtin_setjmp(machine->caller)) setcontext(&context);
}

// Calls `kernel` with its shared memory in every thread. Returns what went wrong, or null.
inline const char* launch(int blocks, int threads, size_t bytes,
                          std::function<void(char*)> kernel) {
  if (threads <= 0 || threads > kMostThreads || threads % kLanes) return "a block has a bad size";
  if (bytes > 99 << 10) return "a block has more shared memory than a desktop card";
  static thread_local const auto owned = std::make_unique<Machine>();
  Machine& m = *(machine = owned.get());
  if (m.fault) m.stacks.clear(), m.fault = nullptr;
  while (int(m.stacks.size()) < threads) add_fibre();
  std::vector<std::max_align_t> shared(bytes / sizeof(std::max_align_t) + 1);
  m.body = [&] { kernel(reinterpret_cast<char*>(shared.data())); };
  m.threads.x = threads, m.blocks.x = blocks;
  for (m.block.x = 0; m.block.x < blocks && !m.fault; ++m.block.x) {
    std::memset(shared.data(), 0xff, bytes);
    m.step = m.step > 0 ? -kLanes : kLanes, m.finished = 0, m.votes = false;
    m.thread.x = m.first_warp = m.step > 0 ? 0 : threads - kLanes;
    transfer(m.caller, m.fibres[m.thread.x].registers);
  }
  return m.fault;
}

}  // namespace emulator

#define threadIdx (emulator::machine->thread)
#define blockIdx (emulator::machine->block)
#define blockDim (emulator::machine->threads)
#define gridDim (emulator::machine->blocks)

inline void __syncthreads() { emulator::wait(true); }

inline bool __syncthreads_or(bool vote) {
  emulator::machine->votes |= vote;
  return __syncthreads(), emulator::machine->verdict;
}

// The lower lanes have run already, so nobody has to wait.
template <class Real>
Real __shfl_up_sync(unsigned, Real value, int by) {
  emulator::Fibre* fibre = &emulator::machine->fibres[threadIdx.x];
  const int turn = fibre->shuffles++;
  if (turn == emulator::kMostShuffles) emulator::fail("too many shuffles in a row");
  fibre->offered[turn] = value;
  return threadIdx.x % emulator::kLanes < by ? value : Real(fibre[-by].offered[turn]);
}

template <class Real>
Real __shfl_sync(unsigned, Real value, int lane) {
  emulator::Fibre* fibre = &emulator::machine->fibres[threadIdx.x];
  const int turn = fibre->exchanges ^= 1;
  fibre->exchanged[turn] = value;
  emulator::wait(false);
  return Real(fibre[lane - threadIdx.x % emulator::kLanes].exchanged[turn]);
}
