// Index arithmetic of upsample, filter, downsample. Inputs lie `up` apart on a fine grid, and each
// output weighs `taps` neighbouring points of that grid.
#pragma once

#include "common.h"

struct Axis {
  int32_t in, out, up, down, pad, taps;

  // The tap with which `output` weighs `input`; outside 0..taps-1 it does not see it.
  SHARED int tap(int output, int input) const { return input * up + pad - output * down; }

  // The lowest input whose tap is not negative. It may lie outside the image.
  SHARED int first_input(int output) const {
    const int start = output * down - pad;
    return start > 0 ? (start + up - 1) / up : start / up;
  }

  // The most inputs that `count` neighbouring outputs can see.
  SHARED int reach(int count) const { return ((count - 1) * down + taps + up - 1) / up; }

  SHARED bool has_input(int input) const { return uint32_t(input) < uint32_t(in); }
  SHARED bool has_output(int output) const { return uint32_t(output) < uint32_t(out); }
  SHARED bool has_tap(int index) const { return index >= 0 && index < taps; }
};

// Memory is [planes, rows, columns, lanes]: NCHW has one lane, channels-last a lane per channel.
struct Upfirdn {
  const void* x;
  const float* filter;
  void* out;
  int32_t planes, lanes;
  Axis rows, columns;
  int32_t dtype, correlate;
  float gain;

  SHARED float weight(int row_tap, int column_tap) const {
    const int index = row_tap * columns.taps + column_tap;
    return filter[correlate ? index : rows.taps * columns.taps - 1 - index];
  }
};

// Factors known at compile time let the loops unroll and the tap checks fold away.
template <int Up, int Down, int Taps>
struct Fixed {
  static constexpr int kUp = Up, kDown = Down, kTaps = Taps;

  static bool describes(const Axis& axis) { return axis.up == Up && axis.down == Down && axis.taps == Taps; }
  static SHARED Axis pin(const Axis& axis) { return {axis.in, axis.out, Up, Down, axis.pad, Taps}; }
};

// The networks' 4x4 filter, and the two passes of the augmentation's 12-tap one.
using Blur = Fixed<1, 1, 4>;
using Enlarge = Fixed<2, 1, 4>;
using Reduce = Fixed<1, 2, 4>;
using Untouched = Fixed<1, 1, 1>;
using LongEnlarge = Fixed<2, 1, 12>;
using LongReduce = Fixed<1, 2, 12>;
