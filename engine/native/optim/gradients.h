// What is done to gradients between a sweep and a step.
#pragma once

#include <vector>

#include "array.h"

namespace tapelaws::optim {

// Absent gradients are passed over, and stay absent. On a GPU, the launches do not grow in number with the
// gradients, and each dtype is waited for once.
double sum_of_squares(const std::vector<Array>& gradients);
bool all_finite(const std::vector<Array>& gradients);
std::vector<Array> scaled(const std::vector<Array>& gradients, double factor);

}  // namespace tapelaws::optim
