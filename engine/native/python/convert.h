// Between Python objects and the engine's arrays and integers.
#pragma once

#include <optional>
#include <vector>

#include "array.h"
#include "python/bindings.h"

namespace tapelaws::python {

// Copies `value` to `device`. An array keeps its dtype; Python numbers and lists take `plain_dtype`.
Array to_array(nb::handle value, Device& device, Dtype plain_dtype = Dtype::float32,
               const std::optional<std::vector<Index>>& shape = {});

// A read-only NumPy array, or None for an empty slot. On the CPU it shares the array's memory.
nb::object to_numpy(Array array);
nb::object to_numpy_dtype(Dtype dtype);
nb::tuple to_tuple(const Shape& shape);

// An integer, or a flat sequence or array of them.
std::vector<Index> to_integers(nb::handle value, const char* what);

}  // namespace tapelaws::python
