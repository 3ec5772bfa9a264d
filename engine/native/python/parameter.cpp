#include "../parameter.h"

#include <nanobind/stl/string.h>

#include "python/bindings.h"
#include "python/convert.h"

namespace tapelaws::python {

using namespace nb::literals;

void bind_parameter(nb::module_& module) {
  nb::class_<Parameter>(module, "Parameter", "A value and its gradient, which outlive tapes.")
      .def(
          "__init__",
          [](Parameter* self, nb::handle value) { new (self) Parameter{to_array(value, default_cpu()), {}}; },
          "value"_a.none())
      .def_prop_rw(
          "value", [](const Parameter& self) { return to_numpy(self.value); },
          [](Parameter& self, nb::handle value) { self.value = fitted("value", value, self); },
          nb::for_setter("value"_a.none()))
      .def_prop_rw(
          "grad", [](const Parameter& self) { return to_numpy(self.grad); },
          [](Parameter& self, nb::handle grad) {
            self.grad = grad.is_none() ? Array() : fitted("gradient", grad, self);
          },
          nb::for_setter("grad"_a.none()))
      .def("__array__", [](const Parameter& self, nb::args args,
                           nb::kwargs kwargs) { return as_array(self.value, args, kwargs); })
      .def_prop_ro("shape", [](const Parameter& self) { return to_tuple(self.value.shape()); })
      .def_prop_ro("dtype", [](const Parameter& self) { return to_numpy_dtype(self.value.dtype()); })
      .def_prop_ro("device", [](const Parameter& self) { return self.value.device().name; })
      .def("__repr__",
           [](const Parameter& self) { return nb::str("Parameter({!r})").format(to_numpy(self.value)); });
}

}  // namespace tapelaws::python
