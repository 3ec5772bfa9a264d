// Marks a function that both the CPU kernels and the CUDA kernels call.
#pragma once

// Static, because the linker must never swap one instruction set's copy for another's.
#ifdef __CUDACC__
#define TAPELAWS_INLINE static __device__ __forceinline__
#else
#define TAPELAWS_INLINE static inline __attribute__((always_inline))
#endif
