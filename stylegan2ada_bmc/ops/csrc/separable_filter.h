// A filter that is a column times a row, on the CPU, with its factors known at compile time. Each output
// row takes one pass down the input rows that it sees, into float32, and one pass along the result.
#pragma once

#include <math.h>

#include <algorithm>
#include <optional>
#include <vector>

#include "fill.h"
#include "upfirdn2d.h"

namespace {

struct Factors {
  std::vector<float> of_row, of_column;  // by tap
};

inline std::optional<Factors> factorise(const Upfirdn& op) {
  const int height = op.rows.taps, width = op.columns.taps;
  auto weight = [&](int index) { return op.weight(index / width, index % width); };
  int largest = 0;
  for (int index = 0; index < height * width; ++index)
    if (fabsf(weight(index)) > fabsf(weight(largest))) largest = index;
  Factors factors;
  for (int tap = 0; tap < height; ++tap) factors.of_row.push_back(op.weight(tap, largest % width) / weight(largest));
  for (int tap = 0; tap < width; ++tap) factors.of_column.push_back(op.weight(largest / width, tap));
  for (int index = 0; index < height * width; ++index) {
    const float product = factors.of_row[index / width] * factors.of_column[index % width];
    if (!(fabsf(product - weight(index)) <= 0x1p-22f * fabsf(weight(largest)))) return std::nullopt;
  }
  for (float& factor : factors.of_row) factor *= op.gain;
  return factors;
}

template <class T, class Rows, class Columns>
class SeparableFilter {
  static constexpr int kRowsSeen = Rows::kTaps / Rows::kUp, kColumnsSeen = Columns::kTaps / Columns::kUp;
  static constexpr int kCacheLine = 64 / sizeof(T), kAhead = 32 * kCacheLine;  // in elements

 public:
  SeparableFilter(const Upfirdn& op, const Factors& factors)
      : op_(op),
        of_row_(factors.of_row.data()),
        first_column_(op.columns.first_input(0)),
        line_(int64_t(op.columns.reach(op.columns.out) + 1) * op.lanes),
        zeros_(int64_t(op.columns.in) * op.lanes) {
    for (int phase = 0; phase < Columns::kUp; ++phase) {
      const int first = op.columns.first_input(phase);
      phase_starts_[phase] = first - first_column_;
      for (int k = 0; k < kColumnsSeen; ++k) weights_[phase][k] = factors.of_column[op.columns.tap(phase, first + k)];
    }
  }

  void write_row(int64_t plane, int row) {
    T* out = static_cast<T*>(op_.out) + (plane * op_.rows.out + row) * op_.columns.out * op_.lanes;
    sum_down(plane, row, out);
    if (Columns::kUp == 1 && Columns::kDown == 1) sum_along(0, line_.data(), int64_t(op_.columns.out) * op_.lanes, out);
    else if (op_.lanes == 1) resample_values(out);
    else resample_pixels(out);
  }

 private:
  // The line starts at the first column that an output sees. Beyond the image it keeps its zeros.
  SHARED void sum_down(int64_t plane, int row, T* out) {
    const Axis rows = Rows::pin(op_.rows);
    const int64_t lanes = op_.lanes, skipped = std::max(first_column_, 0) * lanes;
    const int64_t lead = std::max(-first_column_, 0) * lanes, row_size = zeros_.size();
    const int64_t length = std::min(row_size - skipped, int64_t(line_.size()) - lead);
    if (length <= 0) return;
    const T* inputs[kRowsSeen];
    float weights[kRowsSeen];
    for (int k = 0, input = rows.first_input(row); k < kRowsSeen; ++k, ++input) {
      const T* x = static_cast<const T*>(op_.x);
      inputs[k] = (rows.has_input(input) ? x + (plane * rows.in + input) * row_size : zeros_.data()) + skipped;
      weights[k] = of_row_[rows.tap(row, input)];
    }
    float* line = line_.data() + lead;
    auto sum_at = [&](int64_t i) {
      float sum = weights[0] * widen(inputs[0][i]);
#pragma GCC unroll 12
      for (int k = 1; k < kRowsSeen; ++k) sum += weights[k] * widen(inputs[k][i]);
      return sum;
    };
    // Reading and writing take turns, so without the hints memory would serve only one of them at a time.
    int64_t at = 0;
    for (; at + kCacheLine <= length; at += kCacheLine) {
      for (int k = 1; k <= Rows::kDown; ++k) __builtin_prefetch(inputs[kRowsSeen - k] + at + kAhead);
      for (int k = 0; k < Columns::kUp; ++k)
        __builtin_prefetch(out + at * Columns::kUp / Columns::kDown + k * kCacheLine, 1, 2);
      fill(line + at, kCacheLine, [&](int64_t i) { return sum_at(at + i); });
    }
    fill_from(at, length, line, sum_at);
  }

  static SHARED float weigh(const float* weights, const float* values, int64_t stride) {
    float sum = weights[0] * values[0];
#pragma GCC unroll 12
    for (int k = 1; k < kColumnsSeen; ++k) sum += weights[k] * values[k * stride];
    return sum;
  }

  SHARED void sum_along(int phase, const float* values, int64_t length, T* out) const {
    const int64_t lanes = op_.lanes;
    float weights[kColumnsSeen];
    memcpy(weights, weights_[phase], sizeof weights);
    fill(out, length, [&](int64_t i) { return weigh(weights, values + i, lanes); });
  }

  SHARED const float* seen_by(int column) const {
    const int64_t start = phase_starts_[column % Columns::kUp] + column / Columns::kUp * Columns::kDown;
    return line_.data() + start * op_.lanes;
  }

  SHARED void resample_pixels(T* out) const {
    for (int column = 0; column < op_.columns.out; ++column)
      sum_along(column % Columns::kUp, seen_by(column), op_.lanes, out + int64_t(column) * op_.lanes);
  }

  SHARED void resample_values(T* out) const {
    constexpr int up = Columns::kUp, down = Columns::kDown;
    float weights[up][kColumnsSeen];
    memcpy(weights, weights_, sizeof weights);
    const float *even = seen_by(0), *odd = seen_by(up - 1);
    const int64_t groups = op_.columns.out / up;
#pragma omp simd
    for (int64_t i = 0; i < groups; ++i) {
      store(out[up * i], weigh(weights[0], even + down * i, 1));
      if (up == 2) store(out[up * i + 1], weigh(weights[up - 1], odd + down * i, 1));
    }
    if (op_.columns.out % up) store(out[up * groups], weigh(weights[0], even + groups, 1));
  }

  const Upfirdn op_;
  const float* of_row_;
  const int first_column_;
  std::vector<float> line_;
  std::vector<T> zeros_;
  int phase_starts_[Columns::kUp];
  float weights_[Columns::kUp][kColumnsSeen];
};

}  // namespace
