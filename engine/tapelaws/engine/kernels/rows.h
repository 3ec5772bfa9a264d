// Every function of a whole row, written once for the CPU and for CUDA.
//
// A `Row` says how a device works through columns: `each(visit)`, `exponentials(out, exponent)`,
// `sum(term)` in the profile's order, and `max(term)`, which may pass over a NaN. A visit may read back only
// the column that it wrote.
#pragma once

#include "elementary.h"
#include "walk.h"

#define TAPELAWS_ROW_FUNCTIONS(X) \
  X(softmax) X(softmax_vjp) X(log_softmax) X(layer_norm) X(layer_norm_vjp) X(layer_norm_weight_terms)

namespace tapelaws {

enum class RowFunction {
#define X(name) name,
  TAPELAWS_ROW_FUNCTIONS(X)
#undef X
      count
};

// The `fast` sum of a long row. The tree of a single sum is that sum, so every row may have all the levels.
template <class Lanes, int kLevels = 3, class Term>
TAPELAWS_INLINE auto long_tree(Index begin, Index end, Term term) {
  if constexpr (kLevels == 0) {
    return Lanes::block_sum(begin, end, term);
  } else {
    static_assert(kSumBlock == 1 << 12, "a level spans 12 bits");
    constexpr Index kSpan = Index(1) << 12 * kLevels;
    Lanes lanes;
    for (Index part = 0; begin < end; begin += kSpan, ++part) {
      lanes.add(part % kSumLanes, long_tree<Lanes, kLevels - 1>(begin, lesser(end, begin + kSpan), term));
    }
    return lanes.halved();
  }
}

template <class T, class Row>
struct RowFunctions {
  TAPELAWS_INLINE const T* row_of(const RowArgs& args, int input, Index row) {
    return static_cast<const T*>(args.in[input]) + row * args.columns;
  }

  // Takes x. A NaN that the maximum passes over still reaches the whole row, through the sum.
  TAPELAWS_INLINE void softmax(const RowArgs& args, Index i, Row row, T* out) {
    const T* x = row_of(args, 0, i);
    const T most = row.max([=](Index j) { return x[j]; });
    row.exponentials(out, [=](Index j) { return x[j] - most; });
    const T total = row.sum([=](Index j) { return out[j]; });
    row.each([=](Index j) { out[j] = out[j] / total; });
  }

  // Takes the softmax and its gradient.
  TAPELAWS_INLINE void softmax_vjp(const RowArgs& args, Index i, Row row, T* out) {
    const T *y = row_of(args, 0, i), *g = row_of(args, 1, i);
    const T shared = row.sum([=](Index j) { return g[j] * y[j]; });
    row.each([=](Index j) { out[j] = y[j] * (g[j] - shared); });
  }

  // Takes x.
  TAPELAWS_INLINE void log_softmax(const RowArgs& args, Index i, Row row, T* out) {
    const T* x = row_of(args, 0, i);
    const T most = row.max([=](Index j) { return x[j]; });
    row.exponentials(out, [=](Index j) { return x[j] - most; });
    const T log_total = logarithm(row.sum([=](Index j) { return out[j]; }));
    row.each([=](Index j) { out[j] = (x[j] - most) - log_total; });
  }

  struct Moments {
    T mean, scale;
  };

  // Worked out again in the VJP, which costs less than keeping them: the row is in the cache by then.
  TAPELAWS_INLINE Moments moments_of(const RowArgs& args, const T* x, Row row) {
    const T count = T(args.columns), mean = row.sum([=](Index j) { return x[j]; }) / count;
    const T variance = row.sum([=](Index j) { return (x[j] - mean) * (x[j] - mean); }) / count;
    return {mean, 1 / exact_sqrt(variance + T(args.scalar))};
  }

  TAPELAWS_INLINE T normalized(T x, Moments moments) { return (x - moments.mean) * moments.scale; }

  // Takes x, one row of weights and one of biases.
  TAPELAWS_INLINE void layer_norm(const RowArgs& args, Index i, Row row, T* out) {
    const T *x = row_of(args, 0, i), *w = row_of(args, 1, 0), *b = row_of(args, 2, 0);
    const Moments m = moments_of(args, x, row);
    row.each([=](Index j) { out[j] = normalized(x[j], m) * w[j] + b[j]; });
  }

  // Takes x, one row of weights, and the gradient.
  TAPELAWS_INLINE void layer_norm_vjp(const RowArgs& args, Index i, Row row, T* out) {
    const T *x = row_of(args, 0, i), *w = row_of(args, 1, 0), *g = row_of(args, 2, i);
    const Moments m = moments_of(args, x, row);
    const T level = row.sum([=](Index j) { return g[j] * w[j]; }) / T(args.columns);
    const T tilt = row.sum([=](Index j) { return (g[j] * w[j]) * normalized(x[j], m); }) / T(args.columns);
    row.each([=](Index j) { out[j] = ((g[j] * w[j] - level) - normalized(x[j], m) * tilt) * m.scale; });
  }

  // Takes x and the gradient.
  TAPELAWS_INLINE void layer_norm_weight_terms(const RowArgs& args, Index i, Row row, T* out) {
    const T *x = row_of(args, 0, i), *g = row_of(args, 1, i);
    const Moments m = moments_of(args, x, row);
    row.each([=](Index j) { out[j] = g[j] * normalized(x[j], m); });
  }

  template <RowFunction kFunction>
  TAPELAWS_INLINE void apply(const RowArgs& args, Index i, Row row) {
    T* out = static_cast<T*>(args.out) + i * args.columns;
#define X(name) \
  if constexpr (kFunction == RowFunction::name) name(args, i, row, out);
    TAPELAWS_ROW_FUNCTIONS(X)
#undef X
  }
};

}  // namespace tapelaws
