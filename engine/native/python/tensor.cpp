#include "python/tensor.h"

#include <nanobind/stl/string.h>

#include "ops.h"
#include "primitives.h"
#include "python/convert.h"
#include "refusal.h"

namespace tapelaws::python {
namespace {

using namespace nb::literals;

// An array or a number becomes a constant.
NodeId operand_beside(const Tensor& self, nb::handle other) {
  Tape& tape = *self.tape;
  if (const Tensor* tensor; nb::try_cast(other, tensor, false) && tensor) {
    if (tensor->tape != self.tape) refuse("UnknownNode", "an operand belongs to another tape");
    return tensor->id;
  }
  return tape.constant(to_array(other, tape.device, tape.value(self.id).dtype()));
}

// All the nodes that `record` adds are kept, or none.
template <class Record>
Tensor recording(const Tensor& self, Record record) {
  const Use use(*self.tape);
  Tape::Draft draft(*self.tape);
  return {self.tape, draft.keep(record(*self.tape))};
}

template <class Op>
Tensor unary(const Tensor& self, Op op) {
  return recording(self, [&](Tape& tape) { return tape.record(op, self.id); });
}

template <auto kOp>
Tensor binary(const Tensor& self, nb::handle other) {
  return recording(self, [&](Tape& tape) { return tape.record(kOp, self.id, operand_beside(self, other)); });
}

template <auto kOp>
Tensor reflected(const Tensor& self, nb::handle other) {
  return recording(self, [&](Tape& tape) { return tape.record(kOp, operand_beside(self, other), self.id); });
}

template <auto kOp>
void bind_operator(nb::class_<Tensor>& type, const std::string& name) {
  type.def(name.c_str(), binary<kOp>, "other"_a.none());
  type.def(("__" + name + "__").c_str(), binary<kOp>);
  type.def(("__r" + name + "__").c_str(), reflected<kOp>);
}

Tensor sum(const Tensor& self, nb::handle axes, bool keepdims) {
  const std::vector<Index> listed = axes.is_none() ? std::vector<Index>() : to_integers(axes, "axes");
  return unary(self, [&](Profile profile, const Array& x) { return ops::sum(profile, x, listed, keepdims); });
}

Tensor cross_entropy(const Tensor& self, nb::handle targets) {
  const std::vector<Index> listed = to_integers(targets, "targets");
  return unary(self, [&](Profile profile, const Array& x) { return ops::cross_entropy(profile, x, listed); });
}

Tensor linear(const Tensor& self, nb::handle weight, nb::handle bias) {
  return recording(self, [&](Tape& tape) {
    const NodeId w = operand_beside(self, weight), b = operand_beside(self, bias);
    return tape.record(ops::add, tape.record(ops::matmul_nt, self.id, w), b);
  });
}

void backward(const Tensor& self, nb::handle seed) {
  Tape& tape = *self.tape;
  const Use use(*self.tape);
  tape.backward(self.id, seed.is_none() ? Array() : to_array(seed, tape.device, tape.value(self.id).dtype()));
}

Array value_of(const Tensor& self) { return self.tape->value(self.id); }

nb::object grad_or_zeros(const Tensor& self) {
  const Array grad = self.tape->grad(self.id);
  return to_numpy(grad ? grad : filled_like(value_of(self), 0));
}

}  // namespace

void bind_tensor(nb::module_& module) {
  nb::class_<Tensor> type(module, "Tensor", "A node on a tape, which it keeps alive.");
  type.attr("__array_ufunc__") = nb::none();  // So that `array + tensor` comes here, and not to NumPy.
  bind_operator<ops::add>(type, "add");
  bind_operator<ops::sub>(type, "sub");
  bind_operator<ops::mul>(type, "mul");
  bind_operator<ops::matmul>(type, "matmul");
  type.def("matmul_nt", binary<ops::matmul_nt>, "other"_a.none())
      .def("mse_loss", binary<ops::mse_loss>, "other"_a.none())
      .def("relu", [](const Tensor& self) { return unary(self, ops::relu); })
      .def("sum", sum, "axes"_a = nb::none(), "keepdims"_a = false)
      .def("cross_entropy", cross_entropy, "targets"_a.none())
      .def("linear", linear, "weight"_a.none(), "bias"_a.none())
      .def("backward", backward, "seed"_a = nb::none())
      .def("grad_or_zeros", grad_or_zeros)
      .def("__array__", [](const Tensor& self, nb::args args,
                           nb::kwargs kwargs) { return as_array(value_of(self), args, kwargs); })
      .def_prop_ro("value", [](const Tensor& self) { return to_numpy(value_of(self)); })
      .def_prop_ro("grad", [](const Tensor& self) { return to_numpy(self.tape->grad(self.id)); })
      .def_prop_ro("shape", [](const Tensor& self) { return to_tuple(value_of(self).shape()); })
      .def_prop_ro("dtype", [](const Tensor& self) { return to_numpy_dtype(value_of(self).dtype()); })
      .def("__repr__",
           [](const Tensor& self) { return nb::str("Tensor({!r})").format(to_numpy(value_of(self))); });
}

}  // namespace tapelaws::python
