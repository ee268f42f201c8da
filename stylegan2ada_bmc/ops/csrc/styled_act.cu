// styled_act on CUDA. A thread keeps one pack of lanes, with their constants and sums in registers. Its chunk is
// every `chunks`-th pixel of a plane, so that a warp reads neighbouring addresses in both layouts.
#include "styled_act.h"
#include "launch.cuh"

namespace {

constexpr int kWidePack = 4;  // the constants and sums of eight lanes would take too many registers

template <class T, int Width, class Rule>
__global__ void apply_to_chunk(StyledAct op, Rule rule) {
  using Packed = Pack<T, Width>;
  constexpr int kAhead = Rule::kInputs <= 2 ? 4 : 2;  // pixels whose loads are in flight together
  const uint32_t packs = op.lanes / Width, chunks = op.chunks, pixels = op.pixels;
  const uint32_t pack = thread_index() % packs, chunk = thread_index() / packs % chunks;
  const uint32_t plane = thread_index() / packs / chunks;
  if (plane >= uint32_t(op.planes)) return;

  float terms[Width][Rule::kConstants], sums[Width][kTerms] = {};
#pragma unroll
  for (int lane = 0; lane < Width; ++lane)
#pragma unroll
    for (int k = 0; k < Rule::kConstants; ++k) terms[lane][k] = op.constant(k, plane, pack * Width + lane);
  const float* plane_noise = op.noise_of(plane);

  for (uint32_t first = chunk; first < pixels; first += kAhead * chunks) {
    Packed loaded[kAhead][Rule::kInputs];
    float noise[kAhead];
#pragma unroll
    for (int step = 0; step < kAhead; ++step) {
      // Past the end, the first is read again, so that no load waits for a branch.
      const uint32_t pixel = first + step * chunks < pixels ? first + step * chunks : first;
      noise[step] = plane_noise ? plane_noise[pixel] : 0.f;
#pragma unroll
      for (int k = 0; k < Rule::kInputs; ++k)
        loaded[step][k] = static_cast<const Packed*>(op.inputs[k])[op.element(plane, pixel) / Width + pack];
    }
#pragma unroll
    for (int step = 0; step < kAhead; ++step) {
      const uint32_t pixel = first + step * chunks;
      if (pixel >= pixels) break;
      Packed results[Rule::kOutputs];
#pragma unroll
      for (int lane = 0; lane < Width; ++lane) {
        float in[Rule::kInputs], out[Rule::kOutputs], shares[kTerms];
        for (int k = 0; k < Rule::kInputs; ++k) in[k] = widen(loaded[step][k].lanes[lane]);
        rule(in, noise[step], terms[lane], out, shares);
        for (int k = 0; k < Rule::kOutputs; ++k) store(results[k].lanes[lane], out[k]);
        for (int k = 0; k < Rule::kSums; ++k) sums[lane][k] += shares[k];
      }
#pragma unroll
      for (int k = 0; k < Rule::kOutputs; ++k)
        static_cast<Packed*>(op.outputs[k])[op.element(plane, pixel) / Width + pack] = results[k];
    }
  }

#pragma unroll
  for (int k = 0; k < Rule::kSums; ++k) {
    Pack<float, Width> result;
#pragma unroll
    for (int lane = 0; lane < Width; ++lane) result.lanes[lane] = sums[lane][k];
    if (op.sums[k]) reinterpret_cast<Pack<float, Width>*>(op.sums_of(k, plane, chunk))[pack] = result;
  }
}

template <class T, class Rule>
const char* apply(const StyledAct& op, Rule rule, const Launch& launch) {
  // The outputs and the sums are newly allocated, and so aligned.
  bool packs_fit = op.lanes % kWidePack == 0;
  for (const void* input : op.inputs) packs_fit = packs_fit && fits_full_pack(input);
  const int64_t threads = int64_t(op.planes) * op.chunks * op.lanes;
  if (packs_fit) return start(launch, threads / kWidePack, apply_to_chunk<T, kWidePack, Rule>, op, rule);
  return start(launch, threads, apply_to_chunk<T, 1, Rule>, op, rule);
}

}  // namespace

EXPORT const char* styled_act(const StyledAct* op, const Launch* launch) {
  return with_storage(op->dtype, [&](auto storage) {
    using T = decltype(storage);
    return with_styled_rule(*op, [&](auto rule) { return apply<T>(*op, rule, *launch); });
  });
}
