// Storage types and launch settings, shared by the CPU and CUDA kernels. All arithmetic is float32.
#pragma once

#include <stdint.h>
#include <string.h>

#ifdef __CUDACC__
#include <cuda_fp16.h>
#define SHARED __host__ __device__ __forceinline__
#else
#define SHARED inline __attribute__((always_inline))
#endif

#define EXPORT extern "C" __attribute__((visibility("default")))

// Each exported function returns null, or the text of an error.
// The structs that cross the C interface are mirrored, field for field, in ../library.py.
struct Launch {
  void* stream;
  int32_t device, threads;
};

enum Dtype : int32_t { kFloat32, kFloat16, kBFloat16 };

struct Half { uint16_t bits; };
struct BFloat16 { uint16_t bits; };

template <class To, class From>
SHARED To same_bits(From value) {
  To result;
  memcpy(&result, &value, sizeof result);
  return result;
}

// The conversions have no branches, so that the compiler can vectorise the loops around them.
SHARED float widen(float value) { return value; }

SHARED float widen(const BFloat16& value) { return same_bits<float>(uint32_t(value.bits) << 16); }

SHARED float widen(const Half& value) {
#ifdef __CUDA_ARCH__
  return __half2float(__ushort_as_half(value.bits));
#else
  const int32_t magnitude = value.bits & 0x7fff;
  const uint32_t subnormal = same_bits<uint32_t>(float(magnitude) * 0x1p-24f);
  const uint32_t normal = (magnitude << 13) + ((magnitude >= 0x7c00 ? 224 : 112) << 23);
  return same_bits<float>((magnitude < 0x400 ? subnormal : normal) | uint32_t(value.bits & 0x8000) << 16);
#endif
}

// Rounds to the nearest value, ties to even.
template <class T>
SHARED T narrow(float value);

template <>
SHARED float narrow<float>(float value) { return value; }

template <>
SHARED BFloat16 narrow<BFloat16>(float value) {
  const uint32_t bits = same_bits<uint32_t>(value);
  const uint32_t rounded = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  return {uint16_t(value != value ? 0x7fc0 : rounded)};
}

template <>
SHARED Half narrow<Half>(float value) {
#ifdef __CUDA_ARCH__
  return {__half_as_ushort(__float2half_rn(value))};
#else
  const uint32_t bits = same_bits<uint32_t>(value), magnitude = bits & 0x7fffffff;
  const uint32_t normal = (magnitude - (112u << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
  // Floats just above 0.5 are spaced as float16's subnormals are, so the sum does the rounding.
  const uint32_t subnormal = same_bits<uint32_t>(same_bits<float>(magnitude) + 0.5f) - (126u << 23);
  const uint32_t number = magnitude < (113u << 23) ? subnormal : normal < 0x7c00 ? normal : 0x7c00;
  return {uint16_t((magnitude > 0x7f800000 ? 0x7e00 : number) | (bits >> 16 & 0x8000))};
#endif
}

// Assigns a scalar: a whole struct assigned inside a loop keeps GCC from vectorising it.
SHARED void store(float& slot, float value) { slot = value; }

template <class T>
SHARED void store(T& slot, float value) { slot.bits = narrow<T>(value).bits; }

// Calls `body` with a value of the storage type that `dtype` names.
template <class Body>
auto with_storage(int32_t dtype, Body body) {
  if (dtype == kFloat16) return body(Half{});
  if (dtype == kBFloat16) return body(BFloat16{});
  return body(float{});
}
