// Batch norm. A channel of the whole batch is gathered into one row, which then stays in the cache.
#pragma once

#include "cpu/products.h"
#include "cpu/rows.h"
#include "layers.h"

namespace tapelaws::cpu {
namespace {

// Calls `visit(place in the row, place in the tensor)` for each element of a channel.
template <class Visit>
TAPELAWS_INLINE void in_channel(const ChannelArgs& a, Index channel, Visit visit) {
  for (Index image = 0, area = a.area; image < a.images; ++image) {
    const Index in_row = image * area, in_tensor = (image * a.channels + channel) * area;
#pragma omp simd
    for (Index j = 0; j < area; ++j) visit(in_row + j, in_tensor + j);
  }
}

template <class T, bool kFast>
__attribute__((flatten)) void batch_norm(const ChannelArgs& a, Index channel, Workspace<T> space) {
  const Row<T, kFast> row{a.images * a.area};
  const T *const x = static_cast<const T*>(a.x), count = T(row.columns);
  const T weight = static_cast<const T*>(a.weight)[channel], bias = static_cast<const T*>(a.bias)[channel];
  T *const own = space.scratch, *const out = static_cast<T*>(a.out),
           *const moments = static_cast<T*>(a.moments);
  in_channel(a, channel, [=](Index j, Index place) { own[j] = x[place]; });
  const T mean = row.sum([=](Index j) { return own[j]; }) / count;
  const T variance = row.sum([=](Index j) { return (own[j] - mean) * (own[j] - mean); }) / count;
  const T scale = 1 / exact_sqrt(variance + T(a.eps));
  moments[2 * channel] = mean;
  moments[2 * channel + 1] = scale;
  in_channel(a, channel,
             [=](Index j, Index place) { out[place] = ((own[j] - mean) * scale + T(0)) * weight + bias; });
}

template <class T, bool kFast>
__attribute__((flatten)) void batch_norm_vjp(const ChannelArgs& a, Index channel, Workspace<T> space) {
  const Row<T, kFast> row{a.images * a.area};
  const T *const x = static_cast<const T*>(a.x), *const gradient = static_cast<const T*>(a.gradient);
  const T *const moments = static_cast<const T*>(a.moments) + 2 * channel, mean = moments[0],
                 scale = moments[1];
  const T weight = static_cast<const T*>(a.weight)[channel], count = T(row.columns);
  T *const n = space.scratch, *const g = n + row.columns, *const out = static_cast<T*>(a.out);
  in_channel(a, channel, [=](Index j, Index place) {
    n[j] = (x[place] - mean) * scale;
    g[j] = gradient[place];
  });
  // The sign of a zero in n is lost in the sum.
  static_cast<T*>(a.totals[0])[channel] = row.sum([=](Index j) { return g[j] * n[j]; });
  static_cast<T*>(a.totals[1])[channel] = row.sum([=](Index j) { return g[j]; });
  if (!out) return;
  const T level = row.sum([=](Index j) { return g[j] * weight; }) / count;
  const T tilt = row.sum([=](Index j) { return (g[j] * weight) * n[j]; }) / count;
  in_channel(a, channel,
             [=](Index j, Index place) { out[place] = ((g[j] * weight - level) - n[j] * tilt) * scale; });
}

}  // namespace
}  // namespace tapelaws::cpu
