// Each op's value and VJP, in the order of roundings that docs/specification.md gives.
#pragma once

#include "tape.h"

namespace tapelaws::ops {

Recorded add(Profile, const Array& a, const Array& b);
Recorded sub(Profile, const Array& a, const Array& b);
Recorded mul(Profile, const Array& a, const Array& b);
Recorded relu(Profile, const Array& x);
Recorded sum(Profile, const Array& x, const std::vector<Index>& axes, bool keep_axes);
Recorded matmul(Profile, const Array& a, const Array& b);
Recorded matmul_nt(Profile, const Array& x, const Array& w);
Recorded mse_loss(Profile, const Array& a, const Array& b);
Recorded cross_entropy(Profile, const Array& logits, const std::vector<Index>& targets);

}  // namespace tapelaws::ops
