// The innermost loop of the CPU kernels: out[i] = value_at(i), vectorised and rounded to the storage type.
#pragma once

#include "common.h"

#ifdef __AVX512BF16__
#include <immintrin.h>
#endif

template <class T, class Values>
SHARED void fill_from(int64_t start, int64_t end, T* out, Values value_at) {
#pragma omp simd
  for (int64_t i = start; i < end; ++i) store(out[i], value_at(i));
}

template <class T, class Values>
SHARED void fill(T* out, int64_t length, Values value_at) { fill_from(0, length, out, value_at); }

#ifdef __AVX512BF16__
template <class Values>
SHARED void fill(BFloat16* out, int64_t length, Values value_at) {
  constexpr int kSubnormal = 0x20;
  int64_t at = 0;
  for (; at + 32 <= length; at += 32) {
    float values[32];
#pragma omp simd
    for (int i = 0; i < 32; ++i) values[i] = value_at(at + i);
    const __m512 low = _mm512_loadu_ps(values), high = _mm512_loadu_ps(values + 16);
    // The instruction would flush a subnormal to zero.
    if (_mm512_fpclass_ps_mask(low, kSubnormal) | _mm512_fpclass_ps_mask(high, kSubnormal)) break;
    const __m512bh rounded = _mm512_cvtne2ps_pbh(high, low);
    memcpy(out + at, &rounded, sizeof rounded);
  }
  fill_from(at, length, out, value_at);
}
#endif
