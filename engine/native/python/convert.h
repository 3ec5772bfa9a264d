// Between Python objects and the engine's arrays and integers.
#pragma once

#include <optional>
#include <vector>

#include "../parameter.h"
#include "python/bindings.h"

namespace tapelaws::python {

// Copies `value` to `device`. An array keeps its dtype; Numbers take the dtype of the tensor that
// they are `beside`, or else float32.
Array to_array(nb::handle value, Device& device, std::optional<Dtype> beside = {},
               const std::optional<std::vector<Index>>& shape = {});

// The same, but refused unless it has the dtype and shape of the parameter.
Array fitted(const char* what, nb::handle given, const Parameter& parameter);

// A read-only NumPy array, or None for an empty slot. On the CPU it shares the array's memory.
nb::object to_numpy(Array array);
nb::object to_numpy_dtype(Dtype dtype);
nb::tuple to_tuple(const Shape& shape);

Index to_integer(nb::handle value, const char* what);
// An integer, or a flat sequence or array of them.
std::vector<Index> to_integers(nb::handle value, const char* what);

}  // namespace tapelaws::python
