// Threads that share out tasks, again and again within one call.
#pragma once

#include <atomic>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include "simd.h"

namespace tcfr {

class Workers {
 public:
  // The caller is one of them.
  explicit Workers(int threads) {
    others_.reserve(threads);
    try {
      for (int thread = 1; thread < threads; ++thread)
        others_.emplace_back(&Workers::serve, this, thread);
    } catch (const std::system_error&) {  // those that have started do the work
    }
  }

  ~Workers() {
    function_ = nullptr, ++round_, wake();
    for (std::thread& thread : others_) thread.join();
  }

  int size() const { return others_.size() + 1; }

  // Calls `function(task, thread)` for each task. A task's result must not depend on the thread.
  template <class Function>
  void run(int tasks, Function function) {
    function_ = [](void* context, int task, int thread) {
      (*static_cast<Function*>(context))(task, thread);
    };
    context_ = &function, tasks_ = tasks, next_ = 0, busy_ = others_.size(), ++round_, wake();
    work(0);
    await(busy_, 0);
    if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
  }

 private:
  static constexpr int kPolls = 2000;  // about a millisecond's worth

  void serve(int thread) {
    for (int64_t round = 1; await(round_, round), function_; ++round) {
      work(thread);
      --busy_, wake();
    }
  }

  void work(int thread) {
    [[maybe_unused]] FlushedSubnormals mode;
    try {
      for (int task; (task = next_++) < tasks_;) function_(context_, task, thread);
    } catch (...) {
      std::lock_guard lock(mutex_);
      error_ = std::current_exception(), next_ = tasks_;
    }
  }

  // It polls first, since waking a thread can take as long as a small turn's whole pass.
  void await(const std::atomic<int64_t>& count, int64_t wanted) {
    for (int poll = 0; poll < kPolls && count != wanted; ++poll) std::this_thread::yield();
    std::unique_lock lock(mutex_);
    while (count != wanted) changed_.wait(lock);
  }

  void wake() {
    std::lock_guard lock(mutex_);
    changed_.notify_all();
  }

  std::vector<std::thread> others_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::atomic<int64_t> round_{0}, busy_{0};
  std::atomic<int> next_{0};
  void (*function_)(void*, int, int) = nullptr;  // null tells the others to end
  void* context_ = nullptr;
  int tasks_ = 0;
  std::exception_ptr error_;
};

}  // namespace tcfr
