// out = style * clip(gain * ramp(scale * x + strength * noise + bias)) for one or two styles, and its first two
// derivatives, for one element. The derivatives find the ramp's slope again from x, so no other tensor is kept.
#pragma once

#include "bias_act.h"

// What is constant over one channel of one sample. Each has a sum for its gradient.
enum Term : int { kScale, kBias, kStrength, kStyle, kTerms = kStyle + 2 };

// A dense tensor is [planes, pixels, lanes] in memory: [N, HW, C] or [NC, HW, 1].
// A plane's pixels are dealt to `chunks` workers, each of which has sums of its own, so no order is left to chance.
//
//   order   inputs                                    outputs
//   0       x                                         one for each branch
//   1       x, each branch's gradient                 x's gradient
//   2       those, and a probe of order 1's output    the gradient of each input of order 1
struct StyledAct {
  const void* inputs[4];
  void* outputs[3];
  const float* noise;           // [pixels] or [N, pixels]; may be null
  const float* terms[kTerms];   // [N, C], but the bias is [C] and the strength one number; any may be null
  const float* probes[kTerms];  // [N, C]: of order 1's sums, for order 2; null for zeros
  float* sums[kTerms];          // [planes, chunks, lanes]; null if not wanted
  int32_t planes, pixels, lanes, channels, chunks, noise_stride;
  int32_t dtype, order, branches;
  float slope, gain, clamp;

  // The terms, and after them the probes.
  SHARED float constant(int index, uint32_t plane, uint32_t lane) const {
    const uint32_t at = plane * lanes + lane;
    if (index >= kTerms) return probes[index - kTerms] ? probes[index - kTerms][at] : 0.f;
    if (!terms[index]) return index == kBias || index == kStrength ? 0.f : 1.f;
    return terms[index][index == kStrength ? 0 : index == kBias ? at % uint32_t(channels) : at];
  }

  SHARED const float* noise_of(uint32_t plane) const {
    return noise ? noise + plane * lanes / uint32_t(channels) * noise_stride : nullptr;
  }

  SHARED uint32_t element(uint32_t plane, uint32_t pixel) const { return (plane * pixels + pixel) * lanes; }

  SHARED float* sums_of(int term, uint32_t plane, uint32_t chunk) const {
    return sums[term] + (size_t(plane) * chunks + chunk) * lanes;
  }
};

template <int Order, int Branches>
struct StyledRule {
  static constexpr int kInputs = Order == 0 ? 1 : Order + Branches;
  static constexpr int kOutputs = Order == 0 ? Branches : Order == 1 ? 1 : 1 + Branches;
  static constexpr int kConstants = Order == 2 ? 2 * kTerms : kTerms;
  static constexpr int kSums = Order == 0 ? 0 : kStyle + Branches;

  float slope, gain, clamp;

  // `shares` gets what this element adds to each sum.
  SHARED void operator()(const float* in, float noise, const float* terms, float* out, float* shares) const {
    const float x = in[0], inner = terms[kScale] * x + (terms[kStrength] * noise + terms[kBias]);
    const float steepness = inner > 0 ? gain : gain * slope;
    const float y = clip(inner * steepness, clamp);
    if constexpr (Order == 0) {
      for (int b = 0; b < Branches; ++b) out[b] = y * terms[kStyle + b];
    } else {
      const float rate = fabsf(inner * steepness) > clamp ? 0.f : steepness;  // of y, by `inner`
      const float* grads = in + 1;
      const float by_inner = rate * weighted(grads, terms + kStyle);
      if constexpr (Order == 1) {
        out[0] = by_inner * terms[kScale];
        shares[kScale] = by_inner * x;
        shares[kBias] = by_inner;
        shares[kStrength] = by_inner * noise;
        for (int b = 0; b < Branches; ++b) shares[kStyle + b] = grads[b] * y;
      } else {
        const float probe = in[1 + Branches], *probes = terms + kTerms;
        const float y_moves =
            rate * (probe * terms[kScale] + probes[kScale] * x + probes[kStrength] * noise + probes[kBias]);
        const float through_y = rate * weighted(grads, probes + kStyle);
        out[0] = by_inner * probes[kScale] + through_y * terms[kScale];
        shares[kScale] = by_inner * probe + through_y * x;
        shares[kBias] = through_y;
        shares[kStrength] = through_y * noise;
        for (int b = 0; b < Branches; ++b) {
          out[1 + b] = y_moves * terms[kStyle + b] + y * probes[kStyle + b];
          shares[kStyle + b] = y_moves * grads[b];
        }
      }
    }
  }

  static SHARED float weighted(const float* grads, const float* weights) {
    float sum = grads[0] * weights[0];
    if constexpr (Branches == 2) sum += grads[1] * weights[1];
    return sum;
  }
};

template <int Order, class Body>
auto with_branches(const StyledAct& op, Body body) {
  if (op.branches == 1) return body(StyledRule<Order, 1>{op.slope, op.gain, op.clamp});
  return body(StyledRule<Order, 2>{op.slope, op.gain, op.clamp});
}

// Calls `body` with the rule for this op's order and branches.
template <class Body>
auto with_styled_rule(const StyledAct& op, Body body) {
  if (op.order == 0) return with_branches<0>(op, body);
  if (op.order == 1) return with_branches<1>(op, body);
  return with_branches<2>(op, body);
}
