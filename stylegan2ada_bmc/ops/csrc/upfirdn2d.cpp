// upfirdn2d on the CPU: chooses a way to filter, and deals the output's rows to the threads.
#include "general_filter.h"
#include "separable_filter.h"

namespace {

constexpr int64_t kWorthThreads = 16384;

template <class Filter, class... Arguments>
void write_rows(const Upfirdn& op, int threads, const Arguments&... arguments) {
  const int64_t rows = int64_t(op.planes) * op.rows.out;
#pragma omp parallel num_threads(threads) if (rows * op.columns.out * op.lanes > kWorthThreads)
  {
    Filter filter(op, arguments...);
#pragma omp for schedule(static) collapse(2) nowait
    for (int plane = 0; plane < op.planes; ++plane)
      for (int row = 0; row < op.rows.out; ++row) filter.write_row(plane, row);
  }
}

template <class T>
void apply(const Upfirdn& op, int threads) { write_rows<GeneralFilter<T>>(op, threads); }

// As the first of the given (rows, columns) pairs that describes the op, if its filter is separable.
template <class T, class Rows, class Columns, class... Others>
void apply(const Upfirdn& op, int threads) {
  if (!Rows::describes(op.rows) || !Columns::describes(op.columns)) return apply<T, Others...>(op, threads);
  if (const auto factors = factorise(op)) return write_rows<SeparableFilter<T, Rows, Columns>>(op, threads, *factors);
  apply<T>(op, threads);
}

}  // namespace

EXPORT const char* upfirdn2d(const Upfirdn* op, const Launch* launch) {
  with_storage(op->dtype, [&](auto storage) {
    apply<decltype(storage), Blur, Blur, Enlarge, Enlarge, Reduce, Reduce, Untouched, LongEnlarge, LongEnlarge,
          Untouched, Untouched, LongReduce, LongReduce, Untouched>(*op, launch->threads);
  });
  return nullptr;
}
