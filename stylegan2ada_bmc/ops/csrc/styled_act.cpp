// styled_act on the CPU. A chunk is a run of pixels, taken a tile at a time. The constants are repeated along
// the tile, so that one flat loop serves both layouts and is vectorised however few the channels are.
#include "styled_act.h"

#include <algorithm>
#include <vector>

namespace {

constexpr int kTileElements = 256;
constexpr int64_t kWorthThreads = 32768;

template <class T, class Rule>
struct Tile {
  const T* inputs[Rule::kInputs];
  T* outputs[Rule::kOutputs];
  const float *noise, *constants;
  float* sums;
  int64_t pitch;  // from one constant's row, or one sum's, to the next

  SHARED void apply(Rule rule, int64_t start, int64_t i) const {
    float in[Rule::kInputs], terms[Rule::kConstants], out[Rule::kOutputs], shares[kTerms];
    for (int k = 0; k < Rule::kInputs; ++k) in[k] = widen(inputs[k][start + i]);
    for (int k = 0; k < Rule::kConstants; ++k) terms[k] = constants[k * pitch + i];
    rule(in, noise[i], terms, out, shares);
    for (int k = 0; k < Rule::kOutputs; ++k) store(outputs[k][start + i], out[k]);
    for (int k = 0; k < Rule::kSums; ++k) sums[k * pitch + i] += shares[k];
  }
};

template <class T, class Rule>
__attribute__((noinline)) void apply_tile(const Tile<T, Rule> tile, const Rule rule, int64_t start, int64_t length) {
#pragma omp simd
  for (int64_t i = 0; i < length; ++i) tile.apply(rule, start, i);
}

// One thread's rows of noise, constants and sums.
template <class T, class Rule>
class Worker {
 public:
  Worker(const StyledAct& op, Rule rule)
      : op(op),
        rule(rule),
        tile_pixels(std::clamp(kTileElements / op.lanes, 1, op.pixels)),
        pitch(tile_pixels * op.lanes + 16),  // rows a power of two apart would compete for the same cache lines
        rows((1 + Rule::kConstants + Rule::kSums) * pitch),
        noise(rows.data()),
        constants(noise + pitch),
        sums(constants + Rule::kConstants * pitch) {}

  void apply_chunk(int plane, int chunk) {
    Tile<T, Rule> tile{{}, {}, noise, constants, sums, pitch};
    for (int k = 0; k < Rule::kInputs; ++k) tile.inputs[k] = static_cast<const T*>(op.inputs[k]);
    for (int k = 0; k < Rule::kOutputs; ++k) tile.outputs[k] = static_cast<T*>(op.outputs[k]);
    if (plane != loaded_plane) load_constants(plane);
    std::fill_n(sums, Rule::kSums * pitch, 0.f);
    const int64_t end = int64_t(op.pixels) * (chunk + 1) / op.chunks;
    const float* plane_noise = op.noise_of(plane);
    for (int64_t pixel = int64_t(op.pixels) * chunk / op.chunks; pixel < end; pixel += tile_pixels) {
      const int count = int(std::min<int64_t>(tile_pixels, end - pixel));
      if (plane_noise) tile.noise = spread(plane_noise + pixel, count);
      apply_tile(tile, rule, op.element(plane, pixel), count * op.lanes);
    }
    for (int k = 0; k < Rule::kSums; ++k)
      if (op.sums[k]) fold(sums + k * pitch, op.sums_of(k, plane, chunk));
  }

 private:
  void load_constants(int plane) {
    for (int k = 0; k < Rule::kConstants; ++k) {
      float* row = constants + k * pitch;
      for (int lane = 0; lane < op.lanes; ++lane) row[lane] = op.constant(k, plane, lane);
      for (int done = 1; done < tile_pixels; done *= 2)
        std::copy_n(row, std::min(done, tile_pixels - done) * op.lanes, row + done * op.lanes);
    }
    loaded_plane = plane;
  }

  // Each pixel's noise, once for each lane. It is written in whole vectors, for whose excess the row has room.
  const float* spread(const float* values, int count) {
    if (op.lanes == 1) return values;
    for (int pixel = 0; pixel < count; ++pixel) {
      const float value = values[pixel];
      for (int lane = 0; lane < op.lanes; lane += 16) std::fill_n(noise + pixel * op.lanes + lane, 16, value);
    }
    return noise;
  }

  // Adds up a row's pixels, by halves.
  void fold(float* row, float* result) const {
    for (int left = tile_pixels; left > 1; left -= left / 2) {
      const float* upper = row + (left - left / 2) * op.lanes;
#pragma omp simd
      for (int i = 0; i < left / 2 * op.lanes; ++i) row[i] += upper[i];
    }
    std::copy_n(row, op.lanes, result);
  }

  const StyledAct op;
  const Rule rule;
  const int tile_pixels;
  const int64_t pitch;
  std::vector<float> rows;
  float *const noise, *const constants, *const sums;
  int loaded_plane = -1;
};

template <class T, class Rule>
void apply(const StyledAct& op, Rule rule, int threads) {
#pragma omp parallel num_threads(threads) if (int64_t(op.planes) * op.pixels * op.lanes > kWorthThreads)
  {
    Worker<T, Rule> worker(op, rule);
#pragma omp for schedule(static) collapse(2) nowait
    for (int plane = 0; plane < op.planes; ++plane)
      for (int chunk = 0; chunk < op.chunks; ++chunk) worker.apply_chunk(plane, chunk);
  }
}

}  // namespace

EXPORT const char* styled_act(const StyledAct* op, const Launch* launch) {
  with_storage(op->dtype, [&](auto storage) {
    using T = decltype(storage);
    with_styled_rule(*op, [&](auto rule) { apply<T>(*op, rule, launch->threads); });
  });
  return nullptr;
}
