// Any filter on the CPU. Each input row is spread once over the fine grid, in float32, with the grid's
// points sorted by their remainder modulo `down`. Every tap then reads one unbroken run of memory,
// whatever the layout, the storage type and the factors, and an output row is a weighted sum of runs.
#pragma once

#include "upfirdn2d.h"

#include <algorithm>
#include <vector>

namespace {

#if defined(__AVX512F__)
constexpr int kWidth = 16;
#elif defined(__AVX__)
constexpr int kWidth = 8;
#else
constexpr int kWidth = 4;
#endif
typedef float Vector __attribute__((vector_size(4 * kWidth), aligned(4), may_alias));

constexpr int kUnroll = 4;  // independent sums, which hide the latency of a multiply-add

struct Run {
  const float* values;
  float weight;
};

template <int Count, class T>
SHARED void sum_runs(const Run* runs, const Run* end, int64_t at, int length, T* out) {
  Vector sums[Count] = {};
  for (; runs != end; ++runs)
    for (int k = 0; k < Count; ++k) sums[k] += runs->weight * reinterpret_cast<const Vector*>(runs->values + at)[k];
  float values[Count * kWidth];
  memcpy(values, sums, sizeof values);
#pragma omp simd
  for (int i = 0; i < length; ++i) store(out[at + i], values[i]);
}

// One thread's working memory: the spread rows that the current output row can see.
template <class T>
class GeneralFilter {
 public:
  explicit GeneralFilter(const Upfirdn& op)
      : op_(op),
        per_remainder_(op.columns.out + (op.columns.taps - 1) / op.columns.down),
        row_size_(int64_t(per_remainder_) * op.columns.down * op.lanes),
        ring_(op.rows.reach(1) * row_size_ + kWidth),  // the last vector of a run may overhang
        held_(op.rows.reach(1), -1),
        runs_(op.rows.reach(1) * op.columns.taps) {
    for (int tap = 0; tap < op.columns.taps; ++tap) tap_offsets_.push_back(offset_of(tap));
    for (int column = 0; column < op.columns.in; ++column) {
      const int point = op.columns.tap(0, column);
      if (point < 0) ++first_column_;
      else if (point < per_remainder_ * op.columns.down) column_offsets_.push_back(offset_of(point));
    }
  }

  void write_row(int64_t plane, int row) {
    Run* end = runs_.data();
    for (int input = std::max(op_.rows.first_input(row), 0); input < op_.rows.in; ++input) {
      const int row_tap = op_.rows.tap(row, input);
      if (!op_.rows.has_tap(row_tap)) break;
      const float* values = spread(plane * op_.rows.in + input);
      for (int tap = 0; tap < op_.columns.taps; ++tap)
        *end++ = {values + tap_offsets_[tap], op_.gain * op_.weight(row_tap, tap)};
    }
    const int64_t length = int64_t(op_.columns.out) * op_.lanes;
    T* out = static_cast<T*>(op_.out) + (plane * op_.rows.out + row) * length;
    int64_t at = 0;
    for (; at + kUnroll * kWidth <= length; at += kUnroll * kWidth)
      sum_runs<kUnroll>(runs_.data(), end, at, kUnroll * kWidth, out);
    for (; at + kWidth <= length; at += kWidth) sum_runs<1>(runs_.data(), end, at, kWidth, out);
    if (at < length) sum_runs<1>(runs_.data(), end, at, int(length - at), out);
  }

 private:
  int64_t offset_of(int point) const {
    return (int64_t(point % op_.columns.down) * per_remainder_ + point / op_.columns.down) * op_.lanes;
  }

  static SHARED void copy(const T* from, int64_t count, float* to) {
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) to[i] = widen(from[i]);
  }

  // Every row fills the same places, so the zeros between them are never rewritten.
  const float* spread(int64_t input_row) {
    const size_t slot = input_row % held_.size(), count = column_offsets_.size();
    float* to = ring_.data() + slot * row_size_;
    if (held_[slot] == input_row || count == 0) return to;
    held_[slot] = input_row;
    const T* from = static_cast<const T*>(op_.x) + (input_row * op_.columns.in + first_column_) * op_.lanes;
    if (op_.columns.up == 1 && op_.columns.down == 1) {
      copy(from, count * op_.lanes, to + column_offsets_[0]);
    } else if (op_.lanes == 1) {
      for (size_t i = 0; i < count; ++i) to[column_offsets_[i]] = widen(from[i]);
    } else {
      for (size_t i = 0; i < count; ++i) copy(from + i * op_.lanes, op_.lanes, to + column_offsets_[i]);
    }
    return to;
  }

  const Upfirdn op_;
  const int per_remainder_;
  const int64_t row_size_;
  int first_column_ = 0;
  std::vector<float> ring_;
  std::vector<int64_t> held_, tap_offsets_, column_offsets_;
  std::vector<Run> runs_;
};

}  // namespace
