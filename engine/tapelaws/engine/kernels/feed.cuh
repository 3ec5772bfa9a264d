// Brings one operand of a matmul tile from global memory, through registers, into slabs of shared memory.
#pragma once

#include "packs.cuh"

namespace tapelaws {

// kDepth steps of k, for kWidth rows of the left operand or columns of the right one.
// The spare quad spreads a column over the banks.
template <class T, int kWidth, int kDepth>
struct alignas(16) Slab {
  T elements[kDepth][kWidth + kQuad];
};

// A thread's share of each slab. Its quads lie along whichever axis of the operand is contiguous.
template <class T, int kWidth, int kDepth, int kThreads>
class Feed {
 public:
  // The operand is `width` by `depth`, and the tile starts at `first` of its width.
  TAPELAWS_METHOD Feed(const T* in, Index first, Index width, Index depth, Index width_stride,
                       Index depth_stride)
      : along_depth_(depth_stride == 1),
        aligned_((along_depth_ ? depth : width) % kQuad == 0),
        x_(along_depth_ ? threadIdx.x / 2 % kSpan : threadIdx.x * kQuad % kSpan),
        k_(along_depth_ ? (threadIdx.x % 2 + threadIdx.x / (2 * kSpan) * 2) * kQuad
                        : threadIdx.x * kQuad / kSpan),
        pass_stride_(kPass * depth_stride) {
#pragma unroll
    for (int span = 0; span < kSpans; ++span) {
      // Past the edge, a thread reads the last elements again. What they make is never stored.
      const Index x = lesser(first + span * kSpan + x_, along_depth_ ? width - 1 : (width - 1) & -kQuad);
      next_[span] = in + x * width_stride + k_ * depth_stride;
      room_[span] = lesser(width - x, kQuad);
    }
  }

  // Starts to load the next slab. The operand has `left` more steps of k, and `padding` stands for the rest.
  TAPELAWS_METHOD void fetch(Index left, T padding) {
    // If the caller tests this, NVRTC 13.5 spills in the largest tile.
    if (left <= 0) return;
    if (aligned_ && left >= kDepth) {
      load([](const T* from, int, int) { return load_pack<kQuad>(from); });
    } else {
      const int steps = lesser(left, kDepth);
      load([&](const T* from, int span, int k) {
        return load_elements(from, along_depth_ ? steps - k : k < steps ? room_[span] : 0, padding);
      });
    }
  }

  TAPELAWS_METHOD void store(Slab<T, kWidth, kDepth>& slab) const {
    if (along_depth_) {
      each_quad([&](int span, int pass) {
#pragma unroll
        for (int i = 0; i < kQuad; ++i) {
          slab.elements[k_ + pass * kPass + i][x_ + span * kSpan] = held_[span][pass].element[i];
        }
      });
    } else {
      each_quad([&](int span, int pass) {
        store_pack(&slab.elements[k_ + pass * kPass][x_ + span * kSpan], held_[span][pass]);
      });
    }
  }

 private:
  // At a quad each, the threads cover kSpan of the width and kPass of the depth.
  static constexpr int kSpan = kWidth < kThreads / 2 ? kWidth : kThreads / 2,
                       kPass = kQuad * kThreads / kSpan;
  static constexpr int kSpans = kWidth / kSpan, kPasses = kDepth / kPass;
  static_assert(kSpans * kSpan == kWidth && kPasses * kPass == kDepth, "the threads cover a slab evenly");

  template <class Visit>
  TAPELAWS_INLINE void each_quad(Visit visit) {
#pragma unroll
    for (int quad = 0; quad < kSpans * kPasses; ++quad) visit(quad % kSpans, quad / kSpans);
  }

  template <class Read>
  TAPELAWS_METHOD void load(Read read) {
    each_quad([&](int span, int pass) {
      held_[span][pass] = read(next_[span], span, k_ + pass * kPass);
      next_[span] += pass_stride_;
    });
  }

  const bool along_depth_, aligned_;
  const int x_, k_;
  const Index pass_stride_;
  const T* next_[kSpans];
  int room_[kSpans];
  Quad<T> held_[kSpans][kPasses];
};

}  // namespace tapelaws
