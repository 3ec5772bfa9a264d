// Convolutions and max pooling. Windows are unfolded a band at a time, so they stay in the cache.
#pragma once

#include "cpu/products.h"
#include "layers.h"

namespace tapelaws::cpu {
namespace {

// The outputs at which one tap lies inside the input, and where it reads for output 0.
struct Reach {
  Index begin, end, first;

  Reach(const Sliding& s, Index tap) : first(tap * s.dilation - s.padding) {
    end = first >= s.in ? 0 : lesser(s.out, (s.in - 1 - first) / s.stride + 1);
    begin = lesser(end, first >= 0 ? 0 : pieces(-first, s.stride));
  }
};

template <class T>
TAPELAWS_INLINE void copy_spaced(T* __restrict out, const T* __restrict in, Index count, Index stride) {
  if (stride == 1) {
#pragma omp simd
    for (Index i = 0; i < count; ++i) out[i] = in[i];
  } else if (stride == 2) {
#pragma omp simd
    for (Index i = 0; i < count; ++i) out[i] = in[2 * i];
  } else {
    for (Index i = 0; i < count; ++i) out[i] = in[i * stride];
  }
}

// A row of `out` for each of the terms, with what it reads at these outputs. A term is a channel and a tap.
template <class T>
void unfold(T* out, const T* x, const Windows& w, Range terms, Range outputs) {
  const Index taps = w.taps(), width = outputs.end - outputs.begin, columns = w.across.out;
  const bool is_shift = w.down.stride * w.across.stride == 1 && columns == w.across.in;
  for (Index tap = 0; tap < taps; ++tap) {
    const Reach down(w.down, tap / w.across.kernel), across(w.across, tap % w.across.kernel);
    const Index top = greater(down.begin, outputs.begin / columns),
                bottom = lesser(down.end, pieces(outputs.end, columns));
    // The part of the band between the first output and the last that read anything.
    const Index begin = greater(outputs.begin, top * columns + across.begin);
    const Index end = lesser(outputs.end, (bottom - 1) * columns + across.end);
    const bool reads = top < bottom && across.begin < across.end && begin < end;
    for (Index channel = pieces(greater(terms.begin - tap, 0), taps); channel * taps + tap < terms.end;
         ++channel) {
      T* const row = out + (channel * taps + tap - terms.begin) * width;
      const T* const plane = x + channel * w.inputs();
      if (reads && is_shift) {
        fill(row, begin - outputs.begin, T(0));
        copy_spaced(row + (begin - outputs.begin), plane + (begin + down.first * columns + across.first),
                    end - begin, 1);
        fill(row + (end - outputs.begin), outputs.end - end, T(0));
        for (Index gap = across.end; gap < columns + across.begin; ++gap) {
          for (Index at = top * columns + gap; at < end; at += columns) {
            if (at >= begin) row[at - outputs.begin] = 0;
          }
        }
        continue;
      }
      fill(row, width, T(0));
      for (Index i = top; reads && i < bottom; ++i) {
        const Index from = greater(begin, i * columns + across.begin),
                    to = lesser(end, i * columns + across.end);
        const Index source = (down.first + i * w.down.stride) * w.across.in + across.first +
                             (from - i * columns) * w.across.stride;
        if (from < to) copy_spaced(row + (from - outputs.begin), plane + source, to - from, w.across.stride);
      }
    }
  }
}

// Adds the rows of one channel's taps onto the places that they read, in turn and from +0.0.
template <class T>
void fold(T* plane, const T* rows, const Windows& w) {
  fill(plane, w.inputs(), T(0));
  for (Index tap = 0; tap < w.taps(); ++tap, rows += w.outputs()) {
    const Reach down(w.down, tap / w.across.kernel), across(w.across, tap % w.across.kernel);
    const Index count = across.end - across.begin, stride = w.across.stride;
    for (Index i = down.begin; count && i < down.end; ++i) {
      T* const to =
          plane + (down.first + i * w.down.stride) * w.across.in + across.first + across.begin * stride;
      const T* const from = rows + i * w.across.out + across.begin;
      if (stride == 1) {
        add_to(to, from, count);
      } else {
        for (Index j = 0; j < count; ++j) to[j * stride] += from[j];
      }
    }
  }
}

// The windows of one image and group as a matrix, unfolded into `scratch` unless they are the input itself.
template <class T>
Matrix<T> windows_of(const ConvArgs& a, Index image_and_group, Range terms, Range outputs, T* scratch) {
  const Windows& w = a.windows;
  const T* const x = static_cast<const T*>(a.x) + image_and_group * a.channels * w.inputs();
  if (w.are_points()) return by_rows(x + terms.begin * w.inputs() + outputs.begin, w.inputs());
  unfold(scratch, x, w, terms, outputs);
  return by_rows<T>(scratch, outputs.end - outputs.begin);
}

Range band_of(Index number, Index band, Index extent) {
  return {number * band, lesser(extent, (number + 1) * band)};
}

template <class T, bool kFast>
void conv(const ConvArgs& a, Index task, Workspace<T> space) {
  const Index area = a.windows.outputs(), bands = pieces(area, a.band), part = task / bands,
              terms = a.terms();
  const Range outputs = band_of(task % bands, a.band, area);
  multiply<kFast>(static_cast<T*>(a.out) + part * a.filters * area + outputs.begin, area,
                  by_rows(static_cast<const T*>(a.weight) + part % a.groups * a.filters * terms, terms),
                  windows_of(a, part, {0, terms}, outputs, space.scratch), a.filters, terms,
                  outputs.end - outputs.begin, space.panels);
}

// Each group's weights come transposed.
template <class T, bool kFast>
void conv_input_vjp(const ConvArgs& a, Index task, Workspace<T> space) {
  const Windows& w = a.windows;
  const Index area = w.outputs(), bands = pieces(a.channels, a.band), part = task / bands;
  const Range channels = band_of(task % bands, a.band, a.channels);
  const Index count = channels.end - channels.begin,
              first_term = (part % a.groups * a.channels + channels.begin) * w.taps();
  T* const planes = static_cast<T*>(a.out) + (part * a.channels + channels.begin) * w.inputs();
  multiply<kFast>(w.are_points() ? planes : space.scratch, area,
                  by_rows(static_cast<const T*>(a.weight) + first_term * a.filters, a.filters),
                  by_rows(static_cast<const T*>(a.gradient) + part * a.filters * area, area),
                  count * w.taps(), a.filters, area, space.panels);
  if (w.are_points()) {
#pragma omp simd
    for (Index i = 0; i < count * area; ++i) planes[i] = T(0) + planes[i];
    return;
  }
  for (Index c = 0; c < count; ++c) fold(planes + c * w.inputs(), space.scratch + c * w.taps() * area, w);
}

// A product for each image, and those are then summed in the profile's order. There is at most a block of
// them.
template <class T, bool kFast>
void conv_weight_vjp(const ConvArgs& a, Index task, Workspace<T> space) {
  const Index area = a.windows.outputs(), term_bands = pieces(a.terms(), a.band),
              filter_bands = pieces(a.filters, kFilterBand);
  const Range terms = band_of(task % term_bands, a.band, a.terms());
  const Range filters = band_of(task / term_bands % filter_bands, kFilterBand, a.filters);
  const Index group = task / term_bands / filter_bands, rows = filters.end - filters.begin,
              columns = terms.end - terms.begin;
  const Index size = rows * columns, used = kFast ? lesser(a.images, kSumLanes) : 1;
  T *const lanes = space.scratch, *const product = lanes + used * size;
  for (Index image = 0; image < a.images; ++image) {
    const Index part = image * a.groups + group;
    multiply<kFast>(
        image < used ? lanes + image * size : product, columns,
        by_rows(static_cast<const T*>(a.gradient) + (part * a.filters + filters.begin) * area, area),
        windows_of(a, part, terms, {0, area}, product + size).transposed(), rows, area, columns,
        space.panels);
    if (image >= used) add_to(lanes + image % used * size, product, size);
  }
  for (Index half = kSumLanes / 2; half > 0; half /= 2) {
    for (Index lane = 0; lane < half && lane + half < used; ++lane)
      add_to(lanes + lane * size, lanes + (lane + half) * size, size);
  }
  // A sum starts from +0.0. To add that last changes the same thing: the sign of a zero.
  for (Index row = 0; row < rows; ++row) {
    T* const out =
        static_cast<T*>(a.out) + (group * a.filters + filters.begin + row) * a.terms() + terms.begin;
#pragma omp simd
    for (Index j = 0; j < columns; ++j) out[j] = T(0) + lanes[row * columns + j];
  }
}

// Calls `visit(output, place)` for each output at which this tap lies inside the input.
template <class Visit>
TAPELAWS_INLINE void at_tap(const Windows& w, Index tap, Visit visit) {
  const Reach down(w.down, tap / w.across.kernel), across(w.across, tap % w.across.kernel);
  for (Index i = down.begin; i < down.end; ++i) {
    const Index output = i * w.across.out,
                place = (down.first + i * w.down.stride) * w.across.in + across.first;
    const auto along = [&](Index stride) {
#pragma omp simd
      for (Index j = across.begin; j < across.end; ++j) visit(output + j, place + j * stride);
    };
    w.across.stride == 2 ? along(2) : along(w.across.stride);
  }
}

// For each window, its first element that is greatest or NaN, and the number of that tap.
template <class T>
void find_greatest(const T* x, const Windows& w, T* __restrict greatest, T* __restrict chosen) {
  fill(greatest, w.outputs(), Greatest::start<T>());
  fill(chosen, w.outputs(), T(-1));
  for (Index tap = 0; tap < w.taps(); ++tap) {
    at_tap(w, tap, [=](Index output, Index place) {
      const T held = greatest[output], element = x[place], held_tap = chosen[output];
      const bool wins = (held_tap < 0) | ((held == held) & !(element <= held));
      greatest[output] = wins ? element : held;
      chosen[output] = wins ? T(tap) : held_tap;
    });
  }
}

template <class T, bool>
void max_pool(const PoolArgs& a, Index plane, Workspace<T> space) {
  const Index area = a.windows.outputs();
  T* const out = static_cast<T*>(a.out) + plane * area;
  find_greatest(static_cast<const T*>(a.x) + plane * a.windows.inputs(), a.windows, out, space.scratch);
#pragma omp simd
  for (Index i = 0; i < area; ++i) out[i] = T(0) + out[i];
}

template <class T, bool>
void max_pool_vjp(const PoolArgs& a, Index plane, Workspace<T> space) {
  const Windows& w = a.windows;
  const T *const g = static_cast<const T*>(a.gradient) + plane * w.outputs(), *const chosen = space.scratch;
  T* const out = static_cast<T*>(a.out) + plane * w.inputs();
  find_greatest(static_cast<const T*>(a.x) + plane * w.inputs(), w, space.scratch + w.outputs(),
                space.scratch);
  fill(out, w.inputs(), T(0));
  for (Index tap = 0; tap < w.taps(); ++tap) {
    at_tap(w, tap, [=](Index output, Index place) {
      const T sent = g[output];
      out[place] += chosen[output] == T(tap) ? sent : T(0);
    });
  }
}

}  // namespace
}  // namespace tapelaws::cpu
