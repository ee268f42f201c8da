// Just enough of the CUDA runtime for a C++ compiler to build the .cu files unchanged.
// A launch is a loop over blocks and threads.
#pragma once

#include <stddef.h>

#include <utility>

#define __global__
#define __device__
#define __forceinline__ inline

struct dim3 {
  unsigned x;
  explicit dim3(unsigned count = 1) : x(count) {}
};

inline thread_local dim3 blockIdx, blockDim, threadIdx;

enum cudaError_t { cudaSuccess, cudaErrorInvalidConfiguration };
using cudaStream_t = void*;

inline const char* cudaGetErrorString(cudaError_t) { return "invalid configuration argument"; }
inline cudaError_t cudaSetDevice(int) { return cudaSuccess; }

inline cudaError_t cudaGetDevice(int* device) {
  *device = 0;
  return cudaSuccess;
}

template <class... Arguments, size_t... Index>
void run_thread(void (*kernel)(Arguments...), void** arguments, std::index_sequence<Index...>) {
  kernel(*static_cast<Arguments*>(arguments[Index])...);
}

template <class... Arguments>
cudaError_t cudaLaunchKernel(void (*kernel)(Arguments...), dim3 grid, dim3 block, void** arguments, size_t,
                             cudaStream_t) {
  if (grid.x == 0 || block.x == 0 || block.x > 1024) return cudaErrorInvalidConfiguration;
  blockDim = block;
  for (blockIdx.x = 0; blockIdx.x < grid.x; ++blockIdx.x)
    for (threadIdx.x = 0; threadIdx.x < block.x; ++threadIdx.x)
      run_thread(kernel, arguments, std::index_sequence_for<Arguments...>{});
  return cudaSuccess;
}
