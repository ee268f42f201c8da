// upfirdn2d on CUDA. A thread takes one pack of lanes in a strip of rows of one output column: a warp
// reads neighbouring addresses in both layouts, and each value that is read serves the whole strip.
#include <type_traits>

#include "upfirdn2d.h"
#include "launch.cuh"
#include "upfirdn2d_strips.h"

namespace {

// As whole words, or the compiler would choose between the value and zero for each 16-bit lane apart.
template <class Packed>
__device__ __forceinline__ Packed load_or_zero(const Packed* address, bool is_inside) {
  using Word = std::conditional_t<sizeof(Packed) == 2, uint16_t, uint32_t>;
  using Words = Pack<Word, sizeof(Packed) / sizeof(Word)>;
  Words words = {};
  if (is_inside) words = *reinterpret_cast<const Words*>(address);
  return same_bits<Packed>(words);
}

template <class T, int Width, int Height>
__device__ __forceinline__ void write_strip(const Upfirdn& op, const Strip& strip, uint32_t packs,
                                            const float (&sums)[Height][Width]) {
  using Packed = Pack<T, Width>;
  const uint32_t row_size = op.columns.out * packs;
  const uint32_t first = (strip.plane * op.rows.out + strip.top) * row_size + strip.column * packs + strip.pack;
#pragma unroll
  for (int k = 0; k < Height; ++k) {
    Packed result;
#pragma unroll
    for (int lane = 0; lane < Width; ++lane) store(result.lanes[lane], op.gain * sums[k][lane]);
    if (op.rows.has_output(strip.top + k)) static_cast<Packed*>(op.out)[first + k * row_size] = result;
  }
}

constexpr int kGeneralHeight = 4;

template <class T, int Width>
__global__ void any_filter(Upfirdn op, Strips strips) {
  using Packed = Pack<T, Width>;
  const Strip strip = strips.locate<false>(thread_index());
  if (strip.plane >= uint32_t(op.planes)) return;

  const Axis rows = op.rows, columns = op.columns;
  const uint32_t packs = op.lanes / Width;
  const Packed* x = static_cast<const Packed*>(op.x) + size_t(strip.plane) * rows.in * columns.in * packs + strip.pack;
  const int first_row = rows.first_input(strip.top), first_column = columns.first_input(strip.column);
  float sums[kGeneralHeight][Width] = {};
  for (int i = 0; i < rows.reach(kGeneralHeight); ++i) {
    for (int j = 0; j < columns.reach(1); ++j) {
      const int in_row = first_row + i, in_column = first_column + j;
      const int column_tap = columns.tap(strip.column, in_column);
      if (!rows.has_input(in_row) || !columns.has_input(in_column) || !columns.has_tap(column_tap)) continue;
      const Packed value = x[(in_row * columns.in + in_column) * packs];
#pragma unroll
      for (int k = 0; k < kGeneralHeight; ++k) {
        const int row_tap = rows.tap(strip.top + k, in_row);
        if (!rows.has_tap(row_tap)) continue;
        const float weight = op.weight(row_tap, column_tap);
#pragma unroll
        for (int lane = 0; lane < Width; ++lane) sums[k][lane] += weight * widen(value.lanes[lane]);
      }
    }
  }
  write_strip<T>(op, strip, packs, sums);
}

// weights[i][j] = op.weight(i, first_tap + j * Step). Loading in the filter's own order makes the offsets constants.
template <int Step, int Height, int Count>
__device__ __forceinline__ void load_weights(const Upfirdn& op, int first_tap, float (&weights)[Height][Count]) {
  constexpr int last = Height * Count - 1;
  const float* filter = op.filter + (op.correlate ? first_tap : Step - 1 - first_tap);
  float stored[last + 1];
#pragma unroll
  for (int at = 0; at <= last; ++at) stored[at] = filter[at * Step];
#pragma unroll
  for (int at = 0; at <= last; ++at) weights[at / Count][at % Count] = op.correlate ? stored[at] : stored[last - at];
}

// A thread with a single lane has registers for more rows, over which its indices and weights are spread.
template <int Width>
constexpr int kFixedHeight = Width == 1 ? 8 : 4;

// With the factors known, which tap joins which rows is known too, and the weights stay in registers.
// A value beyond the edge is a zero, so no test branches. `Planar` says that there is one lane, as in NCHW.
template <class T, int Width, bool Planar, class Rows, class Columns>
__global__ void fixed_filter(Upfirdn op, Strips strips) {
  using Packed = Pack<T, Width>;
  constexpr int height = kFixedHeight<Width>, columns_seen = Columns::kTaps / Columns::kUp;
  constexpr int rows_seen = ((height - 1) * Rows::kDown + Rows::kTaps - Rows::kUp) / Rows::kUp + 1;
  const Strip strip = strips.locate<Planar>(thread_index());
  if (strip.plane >= uint32_t(op.planes)) return;

  const Axis rows = Rows::pin(op.rows), columns = Columns::pin(op.columns);
  const int first_row = rows.first_input(strip.top), first_column = columns.first_input(strip.column);
  const int first_tap = Columns::kUp == 1 ? 0 : columns.tap(strip.column, first_column);
  float weights[Rows::kTaps][columns_seen];
  load_weights<Columns::kUp>(op, first_tap, weights);

  // Unsigned, since an index outside the image may wrap around. It is never read.
  const uint32_t packs = Planar ? 1 : op.lanes / Width, row_size = columns.in * packs;
  const uint32_t first = (strip.plane * rows.in + first_row) * row_size + first_column * packs + strip.pack;
  const Packed* x = static_cast<const Packed*>(op.x);
  float sums[height][Width] = {};
#pragma unroll
  for (int i = 0; i < rows_seen; ++i) {
    const uint32_t row = first + i * row_size;
#pragma unroll
    for (int j = 0; j < columns_seen; ++j) {
      const Packed* address = Planar ? x + int(row) + j : x + (row + j * packs);
      const Packed value = load_or_zero(address, rows.has_input(first_row + i) & columns.has_input(first_column + j));
#pragma unroll
      for (int k = 0; k < height; ++k) {
        const int tap = Rows::kUp - 1 + i * Rows::kUp - k * Rows::kDown;  // see aligning_lead
        if (tap < 0 || tap >= Rows::kTaps) continue;
#pragma unroll
        for (int lane = 0; lane < Width; ++lane) sums[k][lane] += weights[tap][j] * widen(value.lanes[lane]);
      }
    }
  }
  write_strip<T>(op, strip, packs, sums);
}

// Starts the kernel for the first of the given (rows, columns) pairs that describes the op, else the general one.
template <class T, int Width, bool Planar>
const char* start_first(const Upfirdn& op, const Launch& launch) {
  const Strips strips(op, op.lanes / Width, kGeneralHeight, 0);
  return start(launch, strips.count(op), any_filter<T, Width>, op, strips);
}

template <class T, int Width, bool Planar, class Rows, class Columns, class... Others>
const char* start_first(const Upfirdn& op, const Launch& launch) {
  if (!Rows::describes(op.rows) || !Columns::describes(op.columns))
    return start_first<T, Width, Planar, Others...>(op, launch);
  const Strips strips(op, op.lanes / Width, kFixedHeight<Width>, aligning_lead<Rows>(op.rows));
  return start(launch, strips.count(op), fixed_filter<T, Width, Planar, Rows, Columns>, op, strips);
}

template <class T>
const char* apply(const Upfirdn& op, const Launch& launch) {
  constexpr int full = kFullPack<T>;
  if (op.lanes == 1)
    return start_first<T, 1, true, Blur, Blur, Enlarge, Enlarge, Reduce, Reduce, Untouched, LongEnlarge, LongEnlarge,
                       Untouched, Untouched, LongReduce, LongReduce, Untouched>(op, launch);
  if (op.lanes % full == 0 && fits_full_pack(op.x) && fits_full_pack(op.out))
    return start_first<T, full, false, Blur, Blur, Enlarge, Enlarge, Reduce, Reduce>(op, launch);
  return start_first<T, 1, false, Blur, Blur, Enlarge, Enlarge, Reduce, Reduce>(op, launch);
}

}  // namespace

EXPORT const char* upfirdn2d(const Upfirdn* op, const Launch* launch) {
  return with_storage(op->dtype, [&](auto storage) { return apply<decltype(storage)>(*op, *launch); });
}
