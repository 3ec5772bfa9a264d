#include "../parameter.h"

#include <nanobind/stl/string.h>

#include "python/bindings.h"
#include "python/exchange.h"

namespace tapelaws::python {

using namespace nb::literals;

void bind_parameter(nb::module_& module) {
  nb::class_<Parameter> type(module, "Parameter", "A value and its gradient, which outlive tapes.");
  bind_as_array(type, [](const Parameter& self) { return self.value; });
  type.def(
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
      .def("__repr__",
           [](const Parameter& self) { return nb::str("Parameter({!r})").format(to_numpy(self.value)); });
}

}  // namespace tapelaws::python
