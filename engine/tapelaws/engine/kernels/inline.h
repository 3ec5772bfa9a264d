// Marks a function that both the CPU kernels and the CUDA kernels call.
#pragma once

#ifdef __CUDACC__
#define TAPELAWS_METHOD __device__ __forceinline__
#else
#define TAPELAWS_METHOD inline __attribute__((always_inline))
#endif

// Static, because the linker must never swap one instruction set's copy for another's.
#define TAPELAWS_INLINE static TAPELAWS_METHOD
