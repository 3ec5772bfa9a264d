// How other libraries read an array: through `__array__`, or in place through DLPack.
#pragma once

#include <nanobind/stl/string.h>

#include "python/convert.h"

namespace tapelaws::python {

// An array as Python holds it without moving it from its device.
struct DeviceArray {
  Array array;
};

nb::object exchange_helper(const char* name);

// Gives `type` the protocols and the attributes of an array. `array_of(self)` is its value.
template <class Self, class ArrayOf>
void bind_as_array(nb::class_<Self>& type, ArrayOf array_of) {
  type.def("__array__",
           [=](const Self& self, nb::args args, nb::kwargs kwargs) {
             return exchange_helper("array_of")(DeviceArray{array_of(self)}, *args, **kwargs);
           })
      .def("__dlpack__",
           [=](const Self& self, nb::kwargs kwargs) {
             return exchange_helper("capsule_of")(DeviceArray{array_of(self)}, **kwargs);
           })
      .def("__dlpack_device__",
           [=](const Self& self) { return exchange_helper("place_of")(DeviceArray{array_of(self)}); })
      .def_prop_ro("shape", [=](const Self& self) { return to_tuple(array_of(self).shape()); })
      .def_prop_ro("dtype", [=](const Self& self) { return to_numpy_dtype(array_of(self).dtype()); })
      .def_prop_ro("device", [=](const Self& self) { return array_of(self).device().name; });
}

}  // namespace tapelaws::python
