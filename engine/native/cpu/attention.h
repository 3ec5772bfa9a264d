// Attention, a band of queries at a time. The weights are worked out again in the VJP, so none are kept.
//
// The keys after the last that a band can see have weights of +0.0, and are skipped. That changes a bit only
// where such a zero would have met an infinity, a NaN or a total of -0.0. A task that may have done so is run
// again in full.
#pragma once

#include <cmath>

#include "cpu/products.h"
#include "cpu/rows.h"
#include "layers.h"

namespace tapelaws::cpu {
namespace {

// No score or slope overflows while all that it is made of stays below this.
constexpr float kModerate = 0x1p24f;

template <class T, class Test>
TAPELAWS_INLINE bool all_of(const T* elements, Index count, Test test) {
  int failures = 0;
#pragma omp simd reduction(| : failures)
  for (Index i = 0; i < count; ++i) failures |= !test(elements[i]);
  return !failures;
}

template <class T>
bool are_moderate(const T* elements, Index count) {
  return all_of(elements, count, [](T x) { return (x < kModerate) & (x > -kModerate); });
}

template <class T>
bool have_no_negative_zero(const T* elements, Index count) {
  return all_of(elements, count, [](T x) { return (x != 0) | (std::copysign(T(1), x) > 0); });
}

template <class T, bool kFast>
struct Head {
  using Functions = RowFunctions<T, Row<T, kFast>>;
  static constexpr T kHidden = -__builtin_inf();

  const AttentionArgs& a;
  const Index number, group;  // Both are counted across the batch.
  void* const panels;
  const T* const q = static_cast<const T*>(a.q) + number * a.queries * a.width;
  const T* const k = static_cast<const T*>(a.k) + group * a.keys * a.width;
  const T* const v = static_cast<const T*>(a.v) + group * a.keys * a.value_width;

  bool may_skip() const {
    return (a.causal || a.mask) && std::abs(a.scale) < kModerate && are_moderate(q, a.queries * a.width) &&
           are_moderate(k, a.keys * a.width) && are_moderate(v, a.keys * a.value_width);
  }

  const T* mask_row(Index query) const {
    const Index* stride = a.mask_stride;
    return static_cast<const T*>(a.mask) + number / a.heads * stride[0] + number % a.heads * stride[1] +
           query * stride[2];
  }

  Index visible(Index query) const { return a.causal ? lesser(a.keys, query + 1) : a.keys; }

  // One past the last key that this query sees.
  Index reach(Index query) const {
    Index end = visible(query);
    for (const T* mask = a.mask ? mask_row(query) : nullptr;
         mask && end && mask[(end - 1) * a.mask_stride[3]] == kHidden;)
      --end;
    return end;
  }

  Index keys_for(Range queries, bool skips) const {
    Index end = skips ? 1 : a.keys;
    for (Index query = queries.begin; query < queries.end; ++query) end = greater(end, reach(query));
    return end;
  }

  // False if a weight is NaN, which those of the skipped keys would be too.
  bool weigh(T* weights, Range queries, Index keys) const {
    const T scale = T(a.scale);
    const Row<T, kFast> row{keys};
    bool are_numbers = true;
    multiply<kFast>(weights, keys, by_rows(q + queries.begin * a.width, a.width),
                    by_rows(k, a.width).transposed(), queries.end - queries.begin, a.width, keys, panels);
    for (Index query = queries.begin; query < queries.end; ++query, weights += keys) {
      if (!a.mask) {
        row.each([=](Index j) { weights[j] *= scale; });
      } else if (!reach(query)) {
        fill(weights, keys, T(0));
        continue;
      } else if (const T* mask = mask_row(query); a.mask_stride[3]) {
        row.each([=](Index j) { weights[j] = weights[j] * scale + mask[j]; });
      } else {
        row.each([=, same = *mask](Index j) { weights[j] = weights[j] * scale + same; });
      }
      const Index seen = lesser(keys, visible(query));
      fill(weights + seen, keys - seen, kHidden);
      Functions::softmax({weights, {weights}, 0, 1, keys}, 0, row, weights);
      are_numbers &= weights[0] == weights[0];
    }
    return are_numbers;
  }

  // Whether skipping has surely changed nothing.
  bool attend(T* weights, bool skips) const {
    T* const out = static_cast<T*>(a.out) + number * a.queries * a.value_width;
    bool are_numbers = true;
    for (Index first = 0; first < a.queries; first += kQueryBand) {
      const Index rows = lesser(kQueryBand, a.queries - first), keys = keys_for({first, first + rows}, skips);
      are_numbers &= weigh(weights, {first, first + rows}, keys);
      multiply<kFast>(out + first * a.value_width, a.value_width, by_rows<T>(weights, keys),
                      by_rows(v, a.value_width), rows, keys, a.value_width, panels);
    }
    return are_numbers && have_no_negative_zero(out, a.queries * a.value_width);
  }

  // From the gradient of one query's weights to that of its scores, in place.
  void through_softmax(T* slopes, const T* weights, Index query, Index keys) const {
    const Row<T, kFast> row{keys};
    const Index seen = a.mask && !reach(query) ? 0 : lesser(keys, visible(query));
    if (seen) Functions::softmax_vjp({slopes, {weights, slopes}, 0, 1, keys}, 0, row, slopes);
    fill(slopes + seen, keys - seen, T(0));
    if (T* const to_scores = static_cast<T*>(a.to_scores)) {
      row.each(
          [out = to_scores + (number * a.queries + query) * a.keys, slopes](Index j) { out[j] = slopes[j]; });
    }
    row.each([slopes, scale = T(a.scale)](Index j) { slopes[j] *= scale; });
  }

  // Whether skipping has surely changed nothing.
  bool pull_back(T* weights, T* slopes, T* to_k, T* to_v, bool skips) const {
    const T* const g = static_cast<const T*>(a.gradient) + number * a.queries * a.value_width;
    T* const to_q = static_cast<T*>(a.to_q) + number * a.queries * a.width;
    if (skips && !are_moderate(g, a.queries * a.value_width)) return false;
    fill(to_k, a.keys * a.width, T(0));
    fill(to_v, a.keys * a.value_width, T(0));
    bool is_sure = true;
    for (Index first = 0, most = 0; first < a.queries; first += kQueryBand) {
      // It never narrows, so that for each key only the first queries are skipped, while its total is +0.0.
      const Index rows = lesser(kQueryBand, a.queries - first),
                  keys = most = greater(most, keys_for({first, first + rows}, skips));
      const Matrix<T> own_g = by_rows(g + first * a.value_width, a.value_width);
      is_sure &= weigh(weights, {first, first + rows}, keys);
      multiply<kFast>(to_v, a.value_width, by_rows<T>(weights, keys).transposed(), own_g, keys, rows,
                      a.value_width, panels, true);
      multiply<kFast>(slopes, keys, own_g, by_rows(v, a.value_width).transposed(), rows, a.value_width, keys,
                      panels);
      for (Index i = 0; i < rows; ++i)
        through_softmax(slopes + i * keys, weights + i * keys, first + i, keys);
      multiply<kFast>(to_q + first * a.width, a.width, by_rows<T>(slopes, keys), by_rows(k, a.width), rows,
                      keys, a.width, panels);
      multiply<kFast>(to_k, a.width, by_rows<T>(slopes, keys).transposed(),
                      by_rows(q + first * a.width, a.width), keys, rows, a.width, panels, true);
    }
    return is_sure && have_no_negative_zero(to_q, a.queries * a.width);
  }
};

template <class T, bool kFast>
void attention(const AttentionArgs& a, Index number, Workspace<T> space) {
  const Head<T, kFast> head{a, number, number / (a.heads / a.groups), space.panels};
  if (!(head.may_skip() && head.attend(space.scratch, true))) head.attend(space.scratch, false);
}

// The heads of a group are added in turn, from +0.0, unless each has a group of its own.
template <class T, bool kFast>
void attention_vjp(const AttentionArgs& a, Index group, Workspace<T> space) {
  const Index sharing = a.heads / a.groups, of_k = a.keys * a.width, of_v = a.keys * a.value_width;
  T *const to_k = static_cast<T*>(a.to_k) + group * of_k, *const to_v =
                                                              static_cast<T*>(a.to_v) + group * of_v;
  T *const weights = space.scratch, *const slopes = weights + kQueryBand * a.keys,
           *const own = slopes + kQueryBand * a.keys;
  if (sharing > 1) fill(to_k, of_k, T(0)), fill(to_v, of_v, T(0));
  for (Index number = group * sharing; number < (group + 1) * sharing; ++number) {
    const Head<T, kFast> head{a, number, group, space.panels};
    const auto pull_back = [&](bool skips) {
      return head.pull_back(weights, slopes, sharing > 1 ? own : to_k, sharing > 1 ? own + of_k : to_v,
                            skips);
    };
    if (!(!a.to_scores && head.may_skip() && pull_back(true))) pull_back(false);
    if (sharing > 1) add_to(to_k, own, of_k), add_to(to_v, own + of_k, of_v);
  }
}

}  // namespace
}  // namespace tapelaws::cpu
