#include "python/tensor.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <numeric>

#include "composite.h"
#include "ops.h"
#include "primitives.h"
#include "python/exchange.h"
#include "refusal.h"

namespace tapelaws::python {
namespace {

using namespace nb::literals;

// Nodes share the composite and not this handle, so freeing one never needs Python.
struct CompositeHandle {
  std::shared_ptr<const Composite> composite;
};

struct LayerHandle {
  Op op;
};

// An array or a number becomes a constant.
NodeId operand_beside(const Tensor& self, nb::handle other) {
  Tape& tape = *self.tape;
  if (const Tensor* tensor; nb::try_cast(other, tensor, false) && tensor) {
    if (tensor->tape != self.tape) refuse("UnknownNode", "an operand belongs to another tape");
    return tensor->id;
  }
  return tape.source(to_array(other, tape.device, tape.value(self.id).dtype()), true);
}

// All the nodes that `record` adds are kept, or none.
template <class Record>
Tensor recording(const Tensor& self, Record record) {
  const Use use(*self.tape);
  Tape::Draft draft(*self.tape);
  return {self.tape, draft.keep(record(*self.tape))};
}

template <auto kOp, class... Settings>
Tensor unary(const Tensor& self, Settings... settings) {
  const auto op = [=](const Call& call) { return kOp(call.profile, call[0], settings...); };
  return recording(self, [&](Tape& tape) { return tape.record(op, {&self.id, 1}); });
}

template <auto kOp, class... Settings>
Tensor with_indices(const Tensor& self, Integers indices, Settings... settings) {
  const auto op = [=](const Call& call) { return kOp(call.profile, call[0], settings..., *call.indices); };
  return recording(self, [&](Tape& tape) { return tape.record(op, {&self.id, 1}, std::move(indices)); });
}

template <auto kOp>
NodeId record_binary(Tape& tape, NodeId a, NodeId b) {
  const NodeId operands[] = {a, b};
  return tape.record([](const Call& call) { return kOp(call.profile, call[0], call[1]); }, {operands, 2});
}

template <auto kOp>
Tensor plain(const Tensor& self) {
  return unary<kOp>(self);
}

template <auto kOp>
Tensor binary(const Tensor& self, nb::handle other) {
  return recording(
      self, [&](Tape& tape) { return record_binary<kOp>(tape, self.id, operand_beside(self, other)); });
}

template <auto kOp>
Tensor reflected(const Tensor& self, nb::handle other) {
  return recording(
      self, [&](Tape& tape) { return record_binary<kOp>(tape, operand_beside(self, other), self.id); });
}

template <auto kOp>
void bind_operator(nb::class_<Tensor>& type, const char* name, const std::string& special) {
  type.def(name, binary<kOp>, "other"_a.none());
  type.def(("__" + special + "__").c_str(), binary<kOp>);
  type.def(("__r" + special + "__").c_str(), reflected<kOp>);
}

template <auto kOp>
Tensor reduction(const Tensor& self, nb::handle axes, bool keepdims) {
  return unary<kOp>(self, axes.is_none() ? Integers() : to_integers(axes, "axes"), keepdims);
}

Tensor pow(const Tensor& self, nb::handle exponent) {
  return unary<ops::pow>(self, to_integer(exponent, "exponent"));
}

// One extent may be -1, which stands for whatever is left.
Tensor reshape(const Tensor& self, nb::handle shape) {
  Integers extents = to_integers(shape, "shape");
  if (const auto open = std::find(extents.begin(), extents.end(), -1); open != extents.end()) {
    if (std::count(open, extents.end(), -1) > 1) refuse("InvalidArgument", "only one extent may be -1");
    *open = 1;
    const Index others = Shape::checked(extents).elements(), elements = self.tape->value(self.id).elements();
    if (others == 0 || elements % others) {
      refuse("ValueCountMismatch", "no one extent in place of -1 makes ", elements, " elements from ",
             others);
    }
    *open = elements / others;
  }
  return unary<ops::reshape>(self, extents);
}

Tensor transpose(const Tensor& self, nb::handle axes) {
  if (!axes.is_none()) return unary<ops::transpose>(self, to_integers(axes, "axes"));
  Integers reversed(self.tape->value(self.id).shape().rank());
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  return unary<ops::transpose>(self, reversed);
}

Tensor slice(const Tensor& self, nb::handle axis, nb::handle start, nb::handle stop, nb::handle step) {
  return unary<ops::slice>(self, to_integer(axis, "axis"), to_integer(start, "start"),
                           to_integer(stop, "stop"), to_integer(step, "step"));
}

Tensor concat(const Tensor& self, const nb::args& others, nb::handle given_axis) {
  const Index axis = to_integer(given_axis, "axis");
  return recording(self, [&](Tape& tape) {
    std::vector<NodeId> parts{self.id};
    for (nb::handle other : others) parts.push_back(operand_beside(self, other));
    return tape.record([=](const Call& call) { return ops::concat(call.operands, axis); },
                       {parts.data(), parts.size()});
  });
}

Tensor index_select(const Tensor& self, nb::handle axis, nb::handle indices) {
  const Index along = to_integer(axis, "axis");
  return with_indices<ops::index_select>(self, to_integers(indices, "indices"), along);
}

Tensor layer_norm(const Tensor& self, nb::handle weight, nb::handle bias, nb::handle given_eps) {
  double eps;
  if (!nb::try_cast(given_eps, eps)) refuse("InvalidArgument", "eps must be a number");
  const auto op = [=](const Call& call) {
    return ops::layer_norm(call.profile, call[0], call[1], call[2], eps);
  };
  return recording(self, [&](Tape& tape) {
    const NodeId operands[] = {self.id, operand_beside(self, weight), operand_beside(self, bias)};
    return tape.record(op, {operands, 3});
  });
}

Tensor cross_entropy(const Tensor& self, nb::handle targets) {
  return with_indices<ops::cross_entropy>(self, to_integers(targets, "targets"));
}

Tensor where(const Tensor& self, nb::handle a, nb::handle b) {
  const auto op = [](const Call& call) { return ops::where(call.profile, call[0], call[1], call[2]); };
  return recording(self, [&](Tape& tape) {
    const NodeId operands[] = {self.id, operand_beside(self, a), operand_beside(self, b)};
    return tape.record(op, {operands, 3});
  });
}

Tensor broadcast_to(const Tensor& self, nb::handle shape) {
  return unary<ops::broadcast_to>(self, to_integers(shape, "shape"));
}

Tensor scatter_add(const Tensor& self, nb::handle source, nb::handle axis, nb::handle indices) {
  const auto op = [along = to_integer(axis, "axis"),
                   listed = to_integers(indices, "indices")](const Call& call) {
    return ops::scatter_add(call.profile, call[0], call[1], along, listed);
  };
  return recording(self, [&](Tape& tape) {
    const NodeId operands[] = {self.id, operand_beside(self, source)};
    return tape.record(op, {operands, 2});
  });
}

Tensor sort_by(const Tensor& self, nb::handle keys, bool descending, bool inverse) {
  const auto op = [=](const Call& call) {
    return ops::sort_by(call.profile, call[0], call[1], descending, inverse);
  };
  return recording(self, [&](Tape& tape) {
    const NodeId operands[] = {self.id, operand_beside(self, keys)};
    return tape.record(op, {operands, 2});
  });
}

Tensor cast(const Tensor& self, nb::handle dtype) {
  for (Dtype known : {Dtype::float32, Dtype::float64}) {
    if (dtype.equal(nb::str(name_of(known)))) return unary<ops::cast>(self, known);
  }
  refuse("InvalidArgument", "dtype must be 'float32' or 'float64', not ", nb::repr(dtype).c_str());
}

// Two nodes. Nobody holds the product, so the sum takes its memory.
Tensor linear(const Tensor& self, nb::handle weight, nb::handle bias) {
  Tensor sum = recording(self, [&](Tape& tape) {
    const NodeId w = operand_beside(self, weight), b = operand_beside(self, bias);
    return record_binary<ops::add_over>(tape, record_binary<ops::matmul_nt>(tape, self.id, w), b);
  });
  self.tape->prune(sum.id - 1);
  return sum;
}

// `compiled` gives a composite or a layer from the operands' shapes and the device.
Tensor composite(const Tensor& self, nb::handle given, nb::handle compiled) {
  return recording(self, [&](Tape& tape) {
    std::vector<NodeId> operands;
    std::vector<bool> constant;
    nb::list shapes;
    for (nb::handle operand : given) {
      constant.push_back(tape.is_constant(operands.emplace_back(operand_beside(self, operand))));
      shapes.append(to_tuple(tape.value(operands.back()).shape()));
    }
    const nb::object found = compiled(shapes, nb::cast(tape.device, nb::rv_policy::reference));
    const Tape::Operands listed{operands.data(), operands.size()};
    if (const LayerHandle* layer; nb::try_cast(found, layer, false) && layer)
      return tape.record(layer->op, listed);
    const auto op = nb::cast<CompositeHandle>(found).composite;
    return tape.record([=](const Call& call) { return op->record(call, constant); }, listed);
  });
}

Op host_layer(const std::string& name, const std::vector<Integers>& axes, double number, bool causal) {
  if (name == "batch_norm") return [=](const Call& call) { return ops::batch_norm(call, number); };
  if (name == "attention") return [=](const Call& call) { return ops::attention(call, number, causal); };
  const auto sliding = [](const Integers& n) {
    return Sliding{n.at(0), n.at(1), n.at(2), n.at(3), n.at(4), n.at(5)};
  };
  const Windows windows{sliding(axes.at(0)), sliding(axes.at(1))};
  return [=, op = name == "conv" ? ops::conv : ops::max_pool](const Call& call) { return op(call, windows); };
}

Composite::Program program_of(const std::vector<const Tensor*>& outputs) {
  Composite::Program program;
  for (const Tensor* output : outputs) {
    program.plan = output->tape;
    program.outputs.push_back(output->id);
  }
  return program;
}

void backward(const Tensor& self, nb::handle seed) {
  Tape& tape = *self.tape;
  const Use use(*self.tape);
  tape.backward(self.id, seed.is_none() ? Array() : to_array(seed, tape.device, tape.value(self.id).dtype()));
}

Array value_of(const Tensor& self) { return self.tape->value(self.id); }

nb::object to_float(const Array& value) {
  if (value.elements() != 1)
    refuse("ShapeMismatch", "only a tensor of one element is a float, not one of shape ", value.shape());
  return to_numpy(value).attr("item")();
}

nb::object grad_or_zeros(const Tensor& self) {
  const Array grad = self.tape->grad(self.id);
  return to_numpy(grad ? grad : filled_like(value_of(self), 0));
}

}  // namespace

void bind_tensor(nb::module_& module) {
  nb::class_<CompositeHandle>(module, "Composite")
      .def(
          "__init__",
          [](CompositeHandle* self, int arity, const Tensor& output, const std::vector<const Tensor*>& sent,
             std::optional<std::vector<int>> targets) {
            const auto derivative = targets ? std::optional(program_of(sent)) : std::nullopt;
            new (self) CompositeHandle{std::make_shared<Composite>(arity, program_of({&output}), derivative,
                                                                   targets.value_or(std::vector<int>()))};
          },
          "arity"_a, "output"_a, "sent"_a, "targets"_a.none());
  nb::class_<LayerHandle>(module, "HostLayer")
      .def(
          "__init__",
          [](LayerHandle* self, const std::string& name, const std::vector<Integers>& axes, double number,
             bool causal) { new (self) LayerHandle{host_layer(name, axes, number, causal)}; },
          "name"_a, "axes"_a = std::vector<Integers>(), "number"_a = 0.0, "causal"_a = false);
  module.def("finish", Array::run_chain);
  nb::class_<Tensor> type(module, "Tensor", "A node on a tape, which it keeps alive.");
  type.attr("__array_ufunc__") = nb::none();  // So that `array + tensor` comes here, and not to NumPy.
  bind_as_array(type, value_of);
  bind_operator<ops::add>(type, "add", "add");
  bind_operator<ops::sub>(type, "sub", "sub");
  bind_operator<ops::mul>(type, "mul", "mul");
  bind_operator<ops::div>(type, "div", "truediv");
  bind_operator<ops::matmul>(type, "matmul", "matmul");
  type.def("matmul_nt", binary<ops::matmul_nt>, "other"_a.none())
      .def("mse_loss", binary<ops::mse_loss>, "other"_a.none())
      .def("less", binary<ops::less>, "other"_a.none())
      .def("less_equal", binary<ops::less_equal>, "other"_a.none())
      .def("equal", binary<ops::equal>, "other"_a.none())
      .def("where", where, "a"_a.none(), "b"_a.none())
      .def("broadcast_to", broadcast_to, "shape"_a.none())
      .def("scatter_add", scatter_add, "source"_a.none(), "axis"_a.none(), "indices"_a.none())
      .def("neg", plain<ops::neg>)
      .def("__neg__", plain<ops::neg>)
      .def("relu", plain<ops::relu>)
      .def("sqrt", plain<ops::sqrt>)
      .def("exp", plain<ops::exp>)
      .def("log", plain<ops::log>)
      .def("tanh", plain<ops::tanh>)
      .def("sin", plain<ops::sin>)
      .def("cos", plain<ops::cos>)
      .def("erf", plain<ops::erf>)
      .def("log1p", plain<ops::log1p>)
      .def("expm1", plain<ops::expm1>)
      .def("power", binary<ops::power>, "exponent"_a.none())
      .def("cast", cast, "dtype"_a.none())
      .def("sort_by", sort_by, "keys"_a.none(), "descending"_a = false, "inverse"_a = false)
      .def("gelu", plain<ops::gelu>)
      .def("softmax", plain<ops::softmax>)
      .def("pow", pow, "exponent"_a.none())
      .def("sum", reduction<ops::sum>, "axes"_a = nb::none(), "keepdims"_a = false)
      .def("mean", reduction<ops::mean>, "axes"_a = nb::none(), "keepdims"_a = false)
      .def("max", reduction<ops::max>, "axes"_a = nb::none(), "keepdims"_a = false)
      .def("reshape", reshape, "shape"_a.none())
      .def("reshape", [](const Tensor& self, nb::args extents) { return reshape(self, extents); })
      .def("transpose", transpose, "axes"_a = nb::none())
      .def("transpose", [](const Tensor& self, nb::args axes) { return transpose(self, axes); })
      .def("slice", slice, "axis"_a.none(), "start"_a.none(), "stop"_a.none(), "step"_a.none() = 1)
      .def("concat", concat, "others"_a, "axis"_a.none() = 0)
      .def("index_select", index_select, "axis"_a.none(), "indices"_a.none())
      .def("layer_norm", layer_norm, "weight"_a.none(), "bias"_a.none(), "eps"_a.none() = 1e-5)
      .def("cross_entropy", cross_entropy, "targets"_a.none())
      .def("linear", linear, "weight"_a.none(), "bias"_a.none())
      .def("_composite", composite)
      .def("_detached",
           [](const Tensor& self) {
             return recording(self, [&](Tape& tape) { return tape.detached(self.id); });
           })
      .def("backward", backward, "seed"_a = nb::none())
      .def("__float__", [](const Tensor& self) { return to_float(value_of(self)); })
      .def("grad_or_zeros", grad_or_zeros)
      .def_prop_ro("value", [](const Tensor& self) { return to_numpy(value_of(self)); })
      .def_prop_ro("grad", [](const Tensor& self) { return to_numpy(self.tape->grad(self.id)); })
      .def("__repr__",
           [](const Tensor& self) { return nb::str("Tensor({!r})").format(to_numpy(value_of(self))); });
}

}  // namespace tapelaws::python
