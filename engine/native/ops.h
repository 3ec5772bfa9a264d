// Each op's value and VJP, in the order of roundings that docs/specification.md gives.
#pragma once

#include "layers.h"
#include "op.h"

namespace tapelaws::ops {

// ops/elementwise.cpp
Recorded add(Profile, const Array& a, const Array& b);
// The same, for an `a` that nothing else will read: the sum may take its place.
Recorded add_over(Profile, const Array& a, const Array& b);
Recorded sub(Profile, const Array& a, const Array& b);
Recorded mul(Profile, const Array& a, const Array& b);
Recorded div(Profile, const Array& a, const Array& b);
Recorded neg(Profile, const Array& x);
Recorded less(Profile, const Array& a, const Array& b);
Recorded less_equal(Profile, const Array& a, const Array& b);
Recorded equal(Profile, const Array& a, const Array& b);
Recorded where(Profile, const Array& condition, const Array& a, const Array& b);
Recorded relu(Profile, const Array& x);
Recorded sqrt(Profile, const Array& x);
Recorded exp(Profile, const Array& x);
Recorded log(Profile, const Array& x);
Recorded tanh(Profile, const Array& x);
Recorded sin(Profile, const Array& x);
Recorded cos(Profile, const Array& x);
Recorded erf(Profile, const Array& x);
Recorded log1p(Profile, const Array& x);
Recorded expm1(Profile, const Array& x);
Recorded power(Profile, const Array& base, const Array& exponent);
Recorded cast(Profile, const Array& x, Dtype dtype);
Recorded gelu(Profile, const Array& x);
Recorded pow(Profile, const Array& x, Index exponent);

// ops/reductions.cpp
Recorded sum(Profile, const Array& x, const Integers& axes, bool keep_axes);
Recorded mean(Profile, const Array& x, const Integers& axes, bool keep_axes);
Recorded max(Profile, const Array& x, const Integers& axes, bool keep_axes);
Recorded matmul(Profile, const Array& a, const Array& b);
Recorded matmul_nt(Profile, const Array& x, const Array& w);

// ops/movement.cpp
Recorded broadcast_to(Profile, const Array& x, const Integers& extents);
Recorded reshape(Profile, const Array& x, const Integers& extents);
Recorded transpose(Profile, const Array& x, const Integers& axes);
Recorded slice(Profile, const Array& x, Index axis, Index start, Index stop, Index step);
Recorded concat(const std::vector<const Array*>& parts, Index axis);
Recorded index_select(Profile, const Array& x, Index axis, const Integers& indices);
Recorded scatter_add(Profile, const Array& base, const Array& source, Index axis, const Integers& indices);

// ops/sorting.cpp
Recorded sort_by(Profile, const Array& x, const Array& keys, bool descending, bool inverse);

// ops/layers.cpp
Recorded softmax(Profile, const Array& x);
Recorded layer_norm(Profile, const Array& x, const Array& weight, const Array& bias, double eps);
Recorded mse_loss(Profile, const Array& a, const Array& b);
Recorded cross_entropy(Profile, const Array& logits, const Integers& targets);

// ops/host_layers.cpp
Recorded conv(const Call& call, const Windows& windows);
Recorded max_pool(const Call& call, const Windows& windows);
Recorded batch_norm(const Call& call, double eps);
Recorded attention(const Call& call, double scale, bool causal);

}  // namespace tapelaws::ops
