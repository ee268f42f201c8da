// The augmentation's warp on CUDA. Both directions gather, so neither needs atomics and both repeat bit for bit.
#include "warp.h"
#include "launch.cuh"

namespace {

// A warp takes a tile and not a row, so that it reads few cache lines however the image is turned.
constexpr int kTileWidth = 8, kTileHeight = 4, kTile = kTileWidth * kTileHeight;

SHARED uint32_t tiles_along(int size, int tile) { return (size + tile - 1) / tile; }

struct Spot {
  int image, row, column;
};

__device__ __forceinline__ Spot own_spot(int height, int width) {
  const uint32_t across = tiles_along(width, kTileWidth), down = tiles_along(height, kTileHeight);
  const uint32_t tile = thread_index() / kTile, within = thread_index() % kTile;
  return {int(tile / across / down), int(tile / across % down * kTileHeight + within / kTileWidth),
          int(tile % across * kTileWidth + within % kTileWidth)};
}

template <int Channels>
__device__ __forceinline__ void write(const float* sums, float* out, Spot spot, int height, int width) {
#pragma unroll
  for (int channel = 0; channel < Channels; ++channel)
    out[((spot.image * Channels + channel) * height + spot.row) * width + spot.column] = sums[channel];
}

// A thread sums the pixels that one output point sees.
template <int Channels>
__global__ void read_points(Warp op) {
  const int height = points_along(op.height), width = points_along(op.width);
  const Spot spot = own_spot(height, width);
  if (spot.image >= op.images || spot.row >= height || spot.column >= width) return;

  const WarpAxis across(op, spot.image, 0), down(op, spot.image, 1);
  const float column = Span::all(op.width).from + spot.column, row = Span::all(op.height).from + spot.row;
  const Reading x = across.read(across.position(column, row)), y = down.read(down.position(column, row));
  float weights[kPlacesSeen];
  int pixels[kPlacesSeen];
#pragma unroll
  for (int j = 0; j < kPlacesSeen; ++j) {
    const int place = x.first_place() + j;
    weights[j] = across.has_place(place) ? x.weight(op.taps, place) : 0.0f;
    pixels[j] = across.has_place(place) ? across.pixel_at(place) : 0;
  }

  float sums[Channels] = {};
#pragma unroll
  for (int i = 0; i < kPlacesSeen; ++i) {
    const int place = y.first_place() + i;
    const float weight = down.has_place(place) ? y.weight(op.taps, place) : 0.0f;
    const int pixel_row = down.has_place(place) ? down.pixel_at(place) : 0;
#pragma unroll
    for (int channel = 0; channel < Channels; ++channel) {
      const int line = ((spot.image * Channels + channel) * op.height + pixel_row) * op.width;
      float sum = 0;
#pragma unroll
      for (int j = 0; j < kPlacesSeen; ++j) sum += weights[j] * op.x[line + pixels[j]];
      sums[channel] += weight * sum;
    }
  }
  write<Channels>(sums, op.out, spot, height, width);
}

// Adds up the output points that see one place. They fill a parallelogram, which is walked row by row.
template <int Channels>
__device__ __forceinline__ void add_readers(const Warp& op, int image, const WarpAxis& across, const WarpAxis& down,
                                            int place_x, int place_y, float* sums) {
  const int height = points_along(op.height), width = points_along(op.width);
  const Span all_rows = Span::all(op.height), all_columns = Span::all(op.width);
  const float to_x = across.distance_to(place_x), to_y = down.distance_to(place_y);
  const float per_area = 1 / (across.by_column * down.by_row - across.by_row * down.by_column);
  const float per_x = 1 / across.by_column, per_y = 1 / down.by_column;
  const Span rows = all_rows.near((across.by_column * to_y - down.by_column * to_x) * per_area,
                                  kPlaceReach * (fabsf(across.by_column) + fabsf(down.by_column)) * fabsf(per_area));
  for (float row = rows.from; row <= rows.to; ++row) {
    const Span columns = all_columns.near((to_x - across.by_row * row) * per_x, kPlaceReach * fabsf(per_x))
                             .near((to_y - down.by_row * row) * per_y, kPlaceReach * fabsf(per_y));
    const int line = (image * Channels * height + int(row - all_rows.from)) * width;
    for (float column = columns.from; column <= columns.to; ++column) {
      const float weight = across.read(across.position(column, row)).weight(op.taps, place_x) *
                           down.read(down.position(column, row)).weight(op.taps, place_y);
      const int point = line + int(column - all_columns.from);
#pragma unroll
      for (int channel = 0; channel < Channels; ++channel)
        sums[channel] += weight * op.x[point + channel * height * width];
    }
  }
}

// The adjoint. A thread sums the output points that see one pixel, in the image and in its eight reflections.
template <int Channels>
__global__ void return_to_pixels(Warp op) {
  const Spot spot = own_spot(op.height, op.width);
  if (spot.image >= op.images || spot.row >= op.height || spot.column >= op.width) return;

  const WarpAxis across(op, spot.image, 0), down(op, spot.image, 1);
  float sums[Channels] = {};
#pragma unroll 1
  for (int copy = 0; copy < 9; ++copy) {
    const int side_x = copy % 3 - 1, side_y = copy / 3 - 1;
    if (!across.shows(spot.column, side_x) || !down.shows(spot.row, side_y)) continue;
    add_readers<Channels>(op, spot.image, across, down, across.place_of(spot.column, side_x),
                          down.place_of(spot.row, side_y), sums);
  }
  write<Channels>(sums, op.out, spot, op.height, op.width);
}

int64_t threads_for(int images, int height, int width) {
  return int64_t(images) * tiles_along(height, kTileHeight) * tiles_along(width, kTileWidth) * kTile;
}

template <int Channels>
const char* apply(const Warp& op, const Launch& launch) {
  if (op.adjoint) return start(launch, threads_for(op.images, op.height, op.width), return_to_pixels<Channels>, op);
  const int64_t threads = threads_for(op.images, points_along(op.height), points_along(op.width));
  return start(launch, threads, read_points<Channels>, op);
}

}  // namespace

EXPORT const char* warp(const Warp* op, const Launch* launch) {
  if (op->channels == 1) return apply<1>(*op, *launch);
  if (op->channels == 3) return apply<3>(*op, *launch);
  if (op->channels == 4) return apply<4>(*op, *launch);
  return "it takes 1, 3 or 4 channels";
}
