// Launching and 16-byte memory access for the CUDA kernels. No kernel uses shared memory or barriers,
// so the tests can run this same source on the host, one thread after another.
#pragma once

#include <cuda_runtime.h>

#include "common.h"

constexpr unsigned kThreadsPerBlock = 256;

template <class T>
constexpr int kFullPack = 16 / sizeof(T);

template <class T, int Width>
struct alignas(sizeof(T) * Width) Pack {
  T lanes[Width];
};

inline bool fits_full_pack(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer) % 16 == 0; }

// Indices are 32 bits wide because a GPU divides those far faster; ../backend.py keeps tensors below that.
__device__ __forceinline__ uint32_t thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

template <class... Arguments>
const char* start(const Launch& launch, int64_t threads, void (*kernel)(Arguments...), Arguments... arguments) {
  int previous = launch.device;
  cudaError_t status = cudaGetDevice(&previous);
  if (status == cudaSuccess && previous != launch.device) status = cudaSetDevice(launch.device);
  if (status == cudaSuccess) {
    void* pointers[] = {&arguments...};
    const dim3 grid(unsigned((threads + kThreadsPerBlock - 1) / kThreadsPerBlock));
    status = cudaLaunchKernel(kernel, grid, dim3(kThreadsPerBlock), pointers, 0, cudaStream_t(launch.stream));
  }
  if (previous != launch.device) cudaSetDevice(previous);
  return status == cudaSuccess ? nullptr : cudaGetErrorString(status);
}
