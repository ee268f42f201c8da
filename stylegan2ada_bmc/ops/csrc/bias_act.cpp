// bias_act on the CPU: blocks go to threads, and each is cut into runs with a simple bias pattern.
#include "bias_act.h"

#include <algorithm>

#include "fill.h"

namespace {

constexpr int64_t kBlock = 16384;

template <class T, class Rule, class Bias>
SHARED void apply_run(const BiasAct& op, Rule rule, int64_t start, int64_t length, Bias bias_at) {
  const T* x = static_cast<const T*>(op.x) + start;
  const T* grad = op.grad ? static_cast<const T*>(op.grad) + start : x;
  T* out = static_cast<T*>(op.out) + start;
  fill(out, length, [=](int64_t i) { return rule(widen(x[i]) + bias_at(i), widen(grad[i])); });
}

template <class T, class Rule>
void apply_block(const BiasAct& op, Rule rule, int64_t at, int64_t end) {
  const bool bias_per_element = op.bias && op.inner == 1;
  int64_t channel = op.channel_of(at);
  int64_t room = bias_per_element ? op.channels - channel : op.inner - at % op.inner;
  while (at < end) {
    const int64_t length = std::min(room, end - at);
    if (bias_per_element) {
      apply_run<T>(op, rule, at, length, [bias = op.bias + channel](int64_t i) { return bias[i]; });
      channel = 0;
      room = op.channels;
    } else {
      apply_run<T>(op, rule, at, length, [bias = op.bias ? op.bias[channel] : 0.f](int64_t) { return bias; });
      if (++channel == op.channels) channel = 0;
      room = op.inner;
    }
    at += length;
  }
}

template <class T, class Rule>
void apply(const BiasAct& op, Rule rule, int threads) {
#pragma omp parallel for num_threads(threads) if (op.size > 2 * kBlock)
  for (int64_t start = 0; start < op.size; start += kBlock)
    apply_block<T>(op, rule, start, std::min(start + kBlock, op.size));
}

}  // namespace

EXPORT const char* bias_act(const BiasAct* op, const Launch* launch) {
  with_storage(op->dtype, [&](auto storage) {
    using T = decltype(storage);
    with_rule<T>(*op, [&](auto rule) { apply<T>(*op, rule, launch->threads); });
  });
  return nullptr;
}
