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

template <bool kConstant>
Tensor source(const TapeHandle& self, nb::handle value, nb::handle shape) {
  Tape& tape = *self.tape;
  const Use use(*self.tape);
  if (is_whole_parameter(value, shape))
    return {self.tape, tape.source(nb::cast<std::shared_ptr<Parameter>>(value), kConstant)};
  return {self.tape, tape.source(source_value(tape, value, shape), kConstant)};
}

void replay(const TapeHandle& self, nb::handle inputs) {
  Tape& tape = *self.tape;
  if (!inputs.is_none() && !nb::isinstance<nb::dict>(inputs)) {
    refuse("InvalidArgument", "the inputs of a replay must be a dict, from tensors to arrays");
  }
  const Use use(*self.tape);
  Tape::Changes changes;
  for (nb::handle item : inputs.is_none() ? nb::list() : nb::borrow<nb::dict>(inputs).items()) {
    const Tensor* tensor;
    if (!nb::try_cast(item[0], tensor, false) || !tensor || tensor->tape != self.tape) {
      refuse("UnknownNode", "an input of the replay is not a tensor of this tape");
    }
    const NodeId id = tensor->id;
    if (tape.is_source(id)) {
      changes.values[id] = to_array(item[1], tape.device, tape.value(id).dtype());
    } else if (tape.takes_indices(id)) {
      changes.indices[id] = to_integers(item[1], "indices");
    } else {
      refuse("InvalidArgument",
             "only a leaf, a constant, an index_select or a cross_entropy takes a new input");
    }
  }
  tape.replay(std::move(changes));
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
      .def(
          "__init__",
          [](TapeHandle* self, Device& device, bool fast, bool is_plan) {
            new (self) TapeHandle{
                std::make_shared<SharedTape>(device, fast ? Profile::fast : Profile::strict, is_plan)};
          },
          "device"_a, "fast"_a, "is_plan"_a = false)
      .def("leaf", source<false>, "value"_a.none(), "shape"_a = nb::none())
      .def("constant", source<true>, "value"_a.none(), "shape"_a = nb::none())
      .def("replay", replay, "inputs"_a = nb::none())
      .def("zero_grad", zero_grad)
      .def("__len__", [](const TapeHandle& self) { return self.tape->size(); })
      .def("__bool__", [](const TapeHandle&) { return true; })
      .def_prop_ro("device", [](const TapeHandle& self) { return self.tape->device.name; })
      .def_prop_ro(
          "profile",
          [](const TapeHandle& self) { return self.tape->profile == Profile::fast ? "fast" : "strict"; })
      .def("_sweep_once", [](const TapeHandle& self) { self.tape->sweeps_once = true; })
      .def("_sweep", sweep);
}

}  // namespace tapelaws::python
