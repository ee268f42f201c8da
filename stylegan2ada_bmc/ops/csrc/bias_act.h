// y = clip(gain * act(x + bias)) and its first two derivatives, for one element.
#pragma once

#include <math.h>

#include "common.h"

// kRamp is every activation made of two straight lines: linear, relu and lrelu.
enum Curve : int32_t { kRamp, kTanh, kSigmoid, kElu, kSelu, kSoftplus, kSwish };

// A dense tensor in any layout is [outer, channels, inner] in memory, with the bias along the middle.
struct BiasAct {
  const void* x;      // a ramp's derivative is given y here instead
  const float* bias;  // may be null
  const void* grad;   // multiplies a derivative; null for order 0
  void* out;
  int64_t size, channels, inner;
  int32_t dtype, curve, order;
  float slope, gain, clamp;

  template <class Index>
  SHARED Index channel_of(Index element) const { return element / Index(inner) % Index(channels); }
};

// Written with comparisons so that NaN passes through, as it does in PyTorch.
SHARED float clip(float value, float limit) { return value > limit ? limit : value < -limit ? -limit : value; }

struct RampValue {
  float slope, gain, clamp;

  SHARED float operator()(float x, float) const { return clip((x > 0 ? x : x * slope) * gain, clamp); }
};

// A ramp's slope can be read off its output, which the next layer keeps anyway.
struct RampSlope {
  float slope, gain, stored_clamp;

  SHARED float operator()(float y, float grad) const {
    return fabsf(y) >= stored_clamp ? 0.f : grad * (y > 0 ? gain : gain * slope);
  }
};

struct Jet { float value, first, second; };

SHARED Jet exponential_linear(float x, float scale, float depth) {
  if (x > 0) return {scale * x, scale, 0.f};
  const float slope = scale * depth * expf(x);
  return {scale * depth * expm1f(x), slope, slope};
}

SHARED Jet evaluate(int32_t curve, float x) {
  if (curve == kElu) return exponential_linear(x, 1.f, 1.f);
  if (curve == kSelu) return exponential_linear(x, 1.0507009873554805f, 1.6732632423543772f);
  if (curve == kTanh) {
    const float t = tanhf(x), slope = 1 - t * t;
    return {t, slope, -2 * t * slope};
  }
  const float s = 1 / (1 + expf(-x)), ds = s * (1 - s), dds = ds * (1 - 2 * s);
  if (curve == kSigmoid) return {s, ds, dds};
  if (curve == kSoftplus) return {(x > 0 ? x : 0.f) + log1pf(expf(-fabsf(x))), s, ds};
  return {x * s, s + x * ds, 2 * ds + x * dds};
}

struct Smooth {
  int32_t curve, order;
  float gain, clamp;

  SHARED float operator()(float x, float grad) const {
    const Jet jet = evaluate(curve, x);
    if (order == 0) return clip(gain * jet.value, clamp);
    return fabsf(gain * jet.value) > clamp ? 0.f : grad * gain * (order == 1 ? jet.first : jet.second);
  }
};

// Calls `body` with the rule that maps (x + bias, grad) to this op's result.
template <class T, class Body>
auto with_rule(const BiasAct& op, Body body) {
  if (op.curve != kRamp) return body(Smooth{op.curve, op.order, op.gain, op.clamp});
  if (op.order == 0) return body(RampValue{op.slope, op.gain, op.clamp});
  // A clamped output was rounded when it was stored, and may lie just inside the exact clamp.
  return body(RampSlope{op.slope, op.gain, widen(narrow<T>(op.clamp))});
}
