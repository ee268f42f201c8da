// upfirdn2d on CUDA. A thread takes one pack of lanes in a strip of rows of one output column: a warp
// reads neighbouring addresses in both layouts, and each value that is read serves the whole strip.
#include "upfirdn2d.h"
#include "launch.cuh"

namespace {

constexpr int kStrip = 4;

SHARED uint32_t strips_per_plane(const Upfirdn& op) { return (op.rows.out + kStrip - 1) / kStrip; }

struct Free {
  static SHARED Axis pin(const Axis& axis) { return axis; }
};

template <class T, int Width, class Rows, class Columns>
__global__ void filter_strip(Upfirdn op) {
  using Packed = Pack<T, Width>;
  const Axis rows = op.rows = Rows::pin(op.rows), columns = op.columns = Columns::pin(op.columns);
  const uint32_t packs = op.lanes / Width, strips = strips_per_plane(op);
  const uint32_t pack = thread_index() % packs, pixel = thread_index() / packs;
  const int column = pixel % columns.out, top = pixel / columns.out % strips * kStrip;
  const uint32_t plane = pixel / columns.out / strips;
  if (plane >= uint32_t(op.planes)) return;

  const Packed* x = static_cast<const Packed*>(op.x) + size_t(plane) * rows.in * columns.in * packs + pack;
  const int first_row = rows.first_input(top), first_column = columns.first_input(column);
  float sums[kStrip][Width] = {};
#pragma unroll
  for (int i = 0; i < rows.reach(kStrip); ++i) {
#pragma unroll
    for (int j = 0; j < columns.reach(1); ++j) {
      const int in_row = first_row + i, in_column = first_column + j;
      const int column_tap = columns.tap(column, in_column);
      if (!rows.has_input(in_row) || !columns.has_input(in_column) || !columns.has_tap(column_tap)) continue;
      const Packed value = x[(in_row * columns.in + in_column) * packs];
#pragma unroll
      for (int k = 0; k < kStrip; ++k) {
        const int row_tap = rows.tap(top + k, in_row);
        if (!rows.has_tap(row_tap)) continue;
        const float weight = op.weight(row_tap, column_tap);
#pragma unroll
        for (int lane = 0; lane < Width; ++lane) sums[k][lane] += weight * widen(value.lanes[lane]);
      }
    }
  }

  Packed* out = static_cast<Packed*>(op.out) + size_t(plane) * rows.out * columns.out * packs + pack;
#pragma unroll
  for (int k = 0; k < kStrip; ++k) {
    Packed result;
#pragma unroll
    for (int lane = 0; lane < Width; ++lane) store(result.lanes[lane], op.gain * sums[k][lane]);
    if (top + k < rows.out) out[((top + k) * columns.out + column) * packs] = result;
  }
}

using Kernel = void (*)(Upfirdn);

// The kernel for the first of the given (rows, columns) pairs that describes the op, else the general one.
template <class T, int Width>
Kernel pick(const Upfirdn&) { return filter_strip<T, Width, Free, Free>; }

template <class T, int Width, class Rows, class Columns, class... Others>
Kernel pick(const Upfirdn& op) {
  if (Rows::describes(op.rows) && Columns::describes(op.columns)) return filter_strip<T, Width, Rows, Columns>;
  return pick<T, Width, Others...>(op);
}

template <class T>
const char* apply(const Upfirdn& op, const Launch& launch) {
  constexpr int full = kFullPack<T>;
  const int64_t threads = int64_t(op.planes) * strips_per_plane(op) * op.columns.out * op.lanes;
  if (op.lanes % full == 0 && fits_full_pack(op.x) && fits_full_pack(op.out))
    return start(launch, threads / full, pick<T, full, Blur, Blur, Enlarge, Enlarge, Reduce, Reduce>(op), op);
  const Kernel kernel = pick<T, 1, Blur, Blur, Enlarge, Enlarge, Reduce, Reduce, Untouched, LongEnlarge,
                             LongEnlarge, Untouched, Untouched, LongReduce, LongReduce, Untouched>(op);
  return start(launch, threads, kernel, op);
}

}  // namespace

EXPORT const char* upfirdn2d(const Upfirdn* op, const Launch* launch) {
  return with_storage(op->dtype, [&](auto storage) { return apply<decltype(storage)>(*op, *launch); });
}
