// Index arithmetic of the augmentation's warp: reflect, enlarge twice with 12 taps, and read bilinearly.
// Neither the reflected nor the enlarged image is stored: each point weighs the pixels themselves.
//
// A "place" counts pixels from the image's first, and goes on into the reflections on both sides.
// A "position" counts points of the enlarged image likewise, two to a place.
#pragma once

#include <math.h>

#include "common.h"

constexpr int kWarpTaps = 12, kOverhang = kWarpTaps / 2;
constexpr int kPlacesSeen = kOverhang + 1;  // by one point, along one axis
constexpr float kPlaceReach = kOverhang + 0.5f;  // a place is seen from the positions this near to its middle

// Mirrored, field for field, in ../affine.py. Both tensors are float32 and NCHW.
struct Warp {
  const float* x;
  const float* maps;     // [images, 2, 3]
  const float* margins;  // left, right, top, bottom
  const float* taps;
  float* out;
  int32_t images, channels, height, width, adjoint;
};

SHARED int points_along(int size) { return 2 * (size + kOverhang); }

// Any float, even NaN, becomes an index that is safe to use.
SHARED int index_within(float value, int lowest, int highest) {
  return int(fminf(fmaxf(value, float(lowest)), float(highest)));
}

// The two points of the enlarged image around a position, and how much of each is read.
struct Reading {
  int point;
  float share, next_share;

  SHARED int first_place() const { return ((point + 1) >> 1) - kOverhang / 2; }

  SHARED float weight(const float* taps, int place) const {
    const int index = point + kOverhang - 1 - 2 * place;
    const float tap = uint32_t(index) < kWarpTaps ? taps[index] : 0.0f;
    const float next_tap = uint32_t(index + 1) < kWarpTaps ? taps[index + 1] : 0.0f;
    return share * tap + next_share * next_tap;
  }
};

// One axis of one image. Beyond the batch's margins, the reflected and the enlarged image are both zero.
struct WarpAxis {
  int size, first, last;            // the last two are places
  float by_column, by_row, centre;  // the position that an output point reads

  SHARED WarpAxis(const Warp& op, int image, int axis) : size(axis == 0 ? op.width : op.height) {
    const float* map = op.maps + 6 * image + 3 * axis;
    first = -index_within(op.margins[2 * axis], 0, size - 1);
    last = size - 1 + index_within(op.margins[2 * axis + 1], 0, size - 1);
    by_column = map[0];
    by_row = map[1];
    centre = 2 * map[2] + float(size - 1);
  }

  // `column` and `row` count output points from the middle one.
  SHARED float position(float column, float row) const { return by_column * column + (by_row * row + centre); }

  SHARED Reading read(float position) const {
    const float below = floorf(position), beyond = position - below;
    const int point = index_within(below, 2 * first - 2, 2 * last + 2);
    // Zeros between the pixels halve the signal, which the 2 restores.
    return {point, has_point(point) ? 2 * (1 - beyond) : 0.0f, has_point(point + 1) ? 2 * beyond : 0.0f};
  }

  SHARED bool has_point(int point) const { return point >= 2 * first && point <= 2 * last + 1; }
  SHARED bool has_place(int place) const { return place >= first && place <= last; }

  SHARED int pixel_at(int place) const { return place < 0 ? -place : place < size ? place : 2 * (size - 1) - place; }

  // Where the image (side 0) or a reflection (-1 or 1) shows a pixel. An edge pixel is not repeated.
  SHARED int place_of(int pixel, int side) const { return side == 0 ? pixel : (side + 1) * (size - 1) - pixel; }

  SHARED bool shows(int pixel, int side) const {
    const int place = place_of(pixel, side);
    return side == 0 || (place != pixel && has_place(place));
  }

  // How far the middle of the positions that see a place lies from the middle output point's.
  SHARED float distance_to(int place) const { return float(2 * place) + 0.5f - centre; }
};

// A run of output points along one axis, counted from the middle one.
struct Span {
  float from, to;

  static SHARED Span all(int size) { return {float(1 - size - kOverhang), float(size + kOverhang)}; }

  // The part within `radius` of `middle`. The infinity or NaN of a division by zero cuts no point that counts.
  SHARED Span near(float middle, float radius) const {
    return {fmaxf(from, ceilf(middle - radius)), fminf(to, floorf(middle + radius))};
  }
};
