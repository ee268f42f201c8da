// bias_act on CUDA: a thread takes one pack of neighbouring elements.
#include "bias_act.h"
#include "launch.cuh"

namespace {

template <class T, int Width, class Rule>
__global__ void apply_to_pack(BiasAct op, Rule rule) {
  using Packed = Pack<T, Width>;
  const uint32_t pack = thread_index();
  if (pack >= uint32_t(op.size / Width)) return;
  const Packed x = static_cast<const Packed*>(op.x)[pack];
  const Packed grad = op.grad ? static_cast<const Packed*>(op.grad)[pack] : x;
  const float* bias = op.bias ? op.bias + op.channel_of(pack * Width) : nullptr;
  const int bias_step = op.inner == 1;
  Packed result;
#pragma unroll
  for (int i = 0; i < Width; ++i)
    store(result.lanes[i], rule(widen(x.lanes[i]) + (bias ? bias[i * bias_step] : 0.f), widen(grad.lanes[i])));
  static_cast<Packed*>(op.out)[pack] = result;
}

template <class T, class Rule>
const char* apply(const BiasAct& op, Rule rule, const Launch& launch) {
  constexpr int full = kFullPack<T>;
  const bool packs_keep_to_one_run = (op.inner == 1 ? op.channels : op.inner) % full == 0;
  if (packs_keep_to_one_run && fits_full_pack(op.x) && fits_full_pack(op.grad) && fits_full_pack(op.out))
    return start(launch, op.size / full, apply_to_pack<T, full, Rule>, op, rule);
  return start(launch, op.size, apply_to_pack<T, 1, Rule>, op, rule);
}

}  // namespace

EXPORT const char* bias_act(const BiasAct* op, const Launch* launch) {
  return with_storage(op->dtype, [&](auto storage) {
    using T = decltype(storage);
    return with_rule<T>(*op, [&](auto rule) { return apply<T>(*op, rule, *launch); });
  });
}
