// What differs between a GPU and the emulator. The rest of the kernel is the same on both.
#pragma once

#include <cfloat>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>

#ifdef __CUDACC__
#define DEVICE __device__ __forceinline__
#define ANYWHERE __host__ __device__ __forceinline__
#define UNROLLED _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")
#else
#include "emulator.h"
#define DEVICE inline
#define ANYWHERE inline
#define UNROLLED _Pragma("GCC unroll 12")
#define ROLLED
#endif

#define EACH(index, count) UNROLLED for (int index = 0; index < (count); ++index)

namespace tcfr {

constexpr unsigned kWholeWarp = 0xffffffff;

// An array. The emulator checks every access against its size; on a GPU it is a bare pointer.
template <class T>
class View {
 public:
  View() = default;
#ifdef __CUDACC__
  ANYWHERE View(T* data, int64_t) : data_(data) {}
  ANYWHERE int64_t size() const { return 0; }
  ANYWHERE void check(int64_t, int64_t) const {}
#else
  View(T* data, int64_t size) : data_(data), size_(size) {}
  int64_t size() const { return size_; }
  void check(int64_t first, int64_t count) const {
    if (first < 0 || count < 0 || first + count > size_) emulator::fail("access out of bounds");
  }
#endif

  ANYWHERE T* data() const { return data_; }

  template <class Index>
  ANYWHERE T& operator[](Index index) const {
    check(index, 1);
    return data_[index];
  }

  template <class Index>
  ANYWHERE View slice(Index first, int64_t count) const {
    check(first, count);
    return {data_ + first, count};
  }

  // Of an array `[N, length]`.
  template <class Index>
  ANYWHERE View row(Index index, Index length) const {
    return slice(index * length, length);
  }

  template <class U>
  ANYWHERE View<U> as() const {
    return {reinterpret_cast<U*>(data_), size() * int64_t(sizeof(T)) / int64_t(sizeof(U))};
  }

  // The compiler cannot tell this of a pointer that was kept in shared memory.
  DEVICE View in_device_memory() const {
#ifdef __CUDA_ARCH__
    __builtin_assume(__isGlobal(data_));
#endif
    return *this;
  }

 private:
  T* data_;
#ifndef __CUDACC__
  int64_t size_;
#endif
};

template <class To, class From>
DEVICE To bits_as(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

// A load that leaves the small first-level cache to the instructions and the index tables.
template <class T>
DEVICE T load_streaming(const T& entry) {
#ifdef __CUDA_ARCH__
  using Words = std::conditional_t<sizeof(T) == 16, uint4, uint2>;
  return bits_as<T>(__ldcg(reinterpret_cast<const Words*>(&entry)));
#else
  return entry;
#endif
}

DEVICE void prefetch([[maybe_unused]] const char& line) {
#ifdef __CUDA_ARCH__
  asm volatile("prefetch.global.L2 [%0];" ::"l"(&line));
#endif
}

// Keeps the compiler from unpacking a word ahead of the loop over instructions, and so from
// spending a register on each of its fields.
DEVICE uint32_t opaque(uint32_t word) {
#ifdef __CUDA_ARCH__
  asm volatile("" : "+r"(word));
#endif
  return word;
}

// The same for all that follows from a thread's place in its block.
DEVICE uint32_t thread_index() { return opaque(threadIdx.x); }

DEVICE double reciprocal(double number) { return 1 / number; }
DEVICE float reciprocal(float number) {
#ifdef __CUDA_ARCH__
  const float rough = __fdividef(1, number);  // a step of Newton's method then rounds it correctly
  return fmaf(rough, fmaf(-number, rough, 1), rough);
#else
  return 1 / number;
#endif
}

// The compiler fuses nothing by itself, so every form of the kernel rounds alike.
DEVICE float multiply_add(float a, float b, float c) { return fmaf(a, b, c); }
DEVICE double multiply_add(double a, double b, double c) { return fma(a, b, c); }

template <class Real>
DEVICE Real greater(Real a, Real b) {
#ifdef __CUDA_ARCH__
  return max(a, b);
#else
  return a > b ? a : b;
#endif
}

}  // namespace tcfr
