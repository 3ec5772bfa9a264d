#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "python/convert.h"
#include "python/tensor.h"
#include "refusal.h"

namespace tapelaws::python {
namespace {

using namespace nb::literals;

// Tensors share the tape and not this handle, so the tape lives until the last of them is gone.
struct TapeHandle {
  std::shared_ptr<SharedTape> tape;
};

Array source_value(const Tape& tape, nb::handle value, nb::handle shape) {
  if (shape.is_none()) return to_array(value, tape.device);
  return to_array(value, tape.device, {}, to_integers(shape, "shape"));
}

bool is_whole_parameter(nb::handle value, nb::handle shape) {
  if (!nb::isinstance<Parameter>(value)) return false;
  if (!shape.is_none()) refuse("InvalidArgument", "a Parameter keeps its own shape");
  return true;
}

Tensor leaf(const TapeHandle& self, nb::handle value, nb::handle shape) {
  Tape& tape = *self.tape;
  const Use use(*self.tape);
  if (is_whole_parameter(value, shape))
    return {self.tape, tape.leaf(nb::cast<std::shared_ptr<Parameter>>(value))};
  return {self.tape, tape.leaf(source_value(tape, value, shape))};
}

Tensor constant(const TapeHandle& self, nb::handle value, nb::handle shape) {
  Tape& tape = *self.tape;
  const Use use(*self.tape);
  if (!is_whole_parameter(value, shape)) return {self.tape, tape.constant(source_value(tape, value, shape))};
  Parameter& frozen = nb::cast<Parameter&>(value);
  frozen.move_to(tape.device);
  return {self.tape, tape.constant(frozen.value)};
}

void sweep(const TapeHandle& self, const std::vector<nb::object>& slots, NodeId count, NodeId floor) {
  Tape& tape = *self.tape;
  const Use use(*self.tape);
  std::vector<Array> working;
  for (nb::handle slot : slots) working.push_back(slot.is_none() ? Array() : to_array(slot, tape.device));
  tape.sweep(std::move(working), count, floor);
}

void zero_grad(const TapeHandle& self) {
  const Use use(*self.tape);
  self.tape->zero_grad();
}

}  // namespace

void bind_tape(nb::module_& module) {
  bind_tensor(module);
  nb::class_<TapeHandle>(module, "Tape")
      .def("__init__",
           [](TapeHandle* self, Device& device, bool fast) {
             new (self)
                 TapeHandle{std::make_shared<SharedTape>(device, fast ? Profile::fast : Profile::strict)};
           })
      .def("leaf", leaf, "value"_a.none(), "shape"_a = nb::none())
      .def("constant", constant, "value"_a.none(), "shape"_a = nb::none())
      .def("zero_grad", zero_grad)
      .def("__len__", [](const TapeHandle& self) { return self.tape->size(); })
      .def("__bool__", [](const TapeHandle&) { return true; })
      .def_prop_ro("device", [](const TapeHandle& self) { return self.tape->device.name; })
      .def_prop_ro(
          "profile",
          [](const TapeHandle& self) { return self.tape->profile == Profile::fast ? "fast" : "strict"; })
      .def("_node", [](const TapeHandle& self, NodeId id) { return Tensor{self.tape, self.tape->known(id)}; })
      .def("_sweep", sweep);
}

}  // namespace tapelaws::python
