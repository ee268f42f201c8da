// Which part of upfirdn2d's output a CUDA thread takes.
#pragma once

#include "upfirdn2d.h"

// Divides numbers below 2^31 by a product and a shift, since a GPU has no instruction that divides integers.
struct Divisor {
  uint32_t value, shift = 0, multiplier;

  explicit Divisor(uint32_t divisor) : value(divisor) {
    while ((uint64_t(1) << shift) < value) ++shift;
    multiplier = uint32_t((((uint64_t(1) << shift) - value) << 32) / value + 1);
  }

  // Returns the remainder, and leaves the quotient in `number`.
  SHARED uint32_t split(uint32_t& number) const {
    const uint32_t whole = number;
    number = (uint32_t(uint64_t(whole) * multiplier >> 32) + whole) >> shift;
    return whole - number * value;
  }
};

struct Strip {
  uint32_t plane, pack;
  int top, column;
};

// The output in strips of `height` rows, of which the first starts `lead` rows above it.
struct Strips {
  Divisor packs, columns, per_plane;
  int height, lead;

  Strips(const Upfirdn& op, int packs, int height, int lead)
      : packs(packs), columns(op.columns.out), per_plane((lead + op.rows.out + height - 1) / height),
        height(height), lead(lead) {}

  int64_t count(const Upfirdn& op) const { return int64_t(op.planes) * per_plane.value * columns.value * packs.value; }

  template <bool OnePack>
  SHARED Strip locate(uint32_t index) const {
    const uint32_t pack = OnePack ? 0 : packs.split(index);
    const int column = columns.split(index);
    const int top = int(per_plane.split(index)) * height - lead;
    return {index, pack, top, column};
  }
};

// The lead with which the top row of every strip weighs its first input with tap `up - 1`.
template <class Rows>
int aligning_lead(const Axis& rows) {
  static_assert(Rows::kUp == 1 || (Rows::kUp == 2 && Rows::kDown == 1));
  return Rows::kUp - 1 - rows.tap(0, rows.first_input(0));
}
