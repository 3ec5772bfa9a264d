// The arguments of the host's kernels for whole layers. Each gives the bits of the composite that it stands
// for.
#pragma once

#include "kernels/arguments.h"

// clang-format off
#define TAPELAWS_LAYERS(X)                                                                \
  X(conv, ConvArgs) X(conv_input_vjp, ConvArgs) X(conv_weight_vjp, ConvArgs)              \
  X(max_pool, PoolArgs) X(max_pool_vjp, PoolArgs)                                         \
  X(batch_norm, ChannelArgs) X(batch_norm_vjp, ChannelArgs)                               \
  X(attention, AttentionArgs) X(attention_vjp, AttentionArgs)
// clang-format on

namespace tapelaws {

#define X(name, ...) name,
enum class Layer { TAPELAWS_LAYERS(X) count };
#undef X

// A layer's work is cut into tasks that share nothing. Each thread gets scratch memory of so many elements.
struct Tasks {
  Index count, scratch;
  double work;  // In elements of a map.
};

// How windows slide along one spatial axis.
struct Sliding {
  Index in, out, kernel, stride, padding, dilation;
};

struct Windows {
  Sliding down, across;

  Index inputs() const { return down.in * across.in; }
  Index outputs() const { return down.out * across.out; }
  Index taps() const { return down.kernel * across.kernel; }
  // Each window is the one element under it.
  bool are_points() const {
    return taps() == 1 && down.stride * across.stride == 1 && !down.padding && !across.padding;
  }
};

// `channels` and `filters` are those of one group, and a task takes a `band` of outputs, channels or terms.
struct ConvArgs {
  void* out;
  const void *x, *weight, *gradient;
  Index images, groups, channels, filters, band;
  Windows windows;

  Index terms() const { return channels * windows.taps(); }
};
// The weight's gradient takes so many filters at a time.
constexpr Index kFilterBand = 256;

// A task is one channel of one image.
struct PoolArgs {
  void* out;
  const void *x, *gradient;
  Windows windows;
};

// A task is one channel. `moments` has its mean and its scale, and `totals` the two sums for its parameters.
struct ChannelArgs {
  void *out, *moments, *totals[2];
  const void *x, *weight, *bias, *gradient;
  Index images, channels, area;
  double eps;
};

// A task is one head, or in the VJP one group. An output that is null is not wanted.
struct AttentionArgs {
  void *out, *to_q, *to_k, *to_v, *to_scores;
  const void *q, *k, *v, *mask, *gradient;
  Index heads, groups, queries, keys, width, value_width;
  Index mask_stride[4];
  double scale;
  bool causal;
};
// It takes so many queries at a time.
constexpr Index kQueryBand = 48;

}  // namespace tapelaws
