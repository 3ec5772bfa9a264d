#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <unordered_map>

#include "float_mode.h"
#include "optim/gradients.h"
#include "optim/host_math.h"
#include "optim/step.h"
#include "python/convert.h"
#include "python/exchange.h"

namespace tapelaws::python {
namespace {

using optim::Kind;
using optim::Member;
using optim::Optimizer;

Optimizer optimizer_of(const std::string& name, const nb::dict& options) {
#define X(name, ...) {#name, Kind::name},
  static const std::unordered_map<std::string, Kind> kinds = {TAPELAWS_OPTIMIZERS(X)};
#undef X
  Optimizer optimizer{kinds.at(name)};
  const auto read = [&](const char* option, auto&& into) {
    if (options.contains(option)) into = nb::cast<std::decay_t<decltype(into)>>(options[option]);
  };
#define X(Type, option) read(#option, optimizer.option);
  TAPELAWS_OPTIONS(X)
#undef X
  read("bias_correction", optimizer.bias_correction);
  read("ns_coefficients", optimizer.ns_coefficients);
  if (options.contains("betas"))
    std::tie(optimizer.beta1, optimizer.beta2) = nb::cast<std::pair<double, double>>(options["betas"]);
  if (optimizer.kind == Kind::adafactor) {
    std::tie(optimizer.eps, optimizer.least_scale) =
        nb::cast<std::pair<std::optional<double>, double>>(options["eps"]);
  } else {
    read("eps", optimizer.eps);
  }
  std::optional<std::string> adjustment;
  read("adjust_lr_fn", adjustment);
  if (adjustment == "match_rms_adamw") optimizer.adjust_lr_fn = optim::ShapeFactor::match_rms_adamw;
  if (adjustment == "unscaled") optimizer.adjust_lr_fn = optim::ShapeFactor::unscaled;
  return optimizer;
}

// One optimizer's members, in order.
struct Updater {
  Optimizer optimizer;
  std::vector<std::shared_ptr<Member>> members = {};
};

// Some parameters' gradients, as they were when this was made.
struct Gradients {
  std::vector<std::shared_ptr<Parameter>> parameters;
  std::vector<Array> arrays;
};

void add_member(Updater& self, std::shared_ptr<Parameter> parameter, size_t group, Index steps,
                const std::vector<nb::object>& buffers) {
  const IeeeMode mode;
  const bool like_last = !self.members.empty() && self.members.back()->progress.steps == steps;
  Member member{
      parameter, group, like_last ? self.members.back()->progress : self.optimizer.progress_after(steps), {}};
  for (size_t i = 0; i < std::min(buffers.size(), std::size(member.buffers)); ++i) {
    if (buffers[i].is_none()) continue;
    // Adafactor's averages have shapes of their own, which its step checks.
    const bool has_own_shape = self.optimizer.kind == Kind::adafactor && i > 0;
    member.buffers[i] = has_own_shape ? to_array(buffers[i], parameter->value.device())
                                      : fitted("buffer", buffers[i], *parameter);
  }
  self.members.push_back(std::make_shared<Member>(std::move(member)));
}

std::pair<Index, std::vector<nb::object>> kept(const Updater& self, size_t position) {
  const Member member = *self.members.at(position);
  std::vector<nb::object> buffers;
  for (const Array& buffer : member.buffers) buffers.push_back(to_numpy(buffer));
  return {member.progress.steps, buffers};
}

// An updater, its groups' learning rates, and the gradients by position. Without those, each member's own is
// used.
using Work = std::tuple<const Updater*, std::vector<double>,
                        std::optional<std::vector<std::pair<size_t, DeviceArray>>>>;

// With a shared step count, all have come as far as the furthest.
std::optional<optim::Progress> shared_progress(const Updater& updater) {
  if (!updater.optimizer.shared_step_count) return {};
  optim::Progress furthest;
  for (const auto& member : updater.members) {
    if (member->progress.steps > furthest.steps) furthest = member->progress;
  }
  return furthest;
}

void step(const std::vector<Work>& work) {
  const IeeeMode mode;
  size_t members = 0;
  for (const Work& one : work) members += std::get<0>(one)->members.size();
  optim::Step step(members);
  for (const auto& [updater, rates, given] : work) {
    const std::optional<optim::Progress> shared = shared_progress(*updater);
    if (shared) {
      const optim::Progress after = updater->optimizer.prescribe(*shared, 0).after;
      for (const auto& member : updater->members) step.count(member, after);
    }
    for (size_t i = 0; i < (given ? given->size() : updater->members.size()); ++i) {
      const size_t position = given ? (*given)[i].first : i;
      optim::prefetch_ahead(updater->members, position);
      std::shared_ptr<Member> member = updater->members.at(position);
      const double lr = rates.at(member->group);
      const Array gradient = given ? (*given)[i].second.array : member->parameter->grad;
      const optim::Progress before = shared.value_or(member->progress);
      if (gradient) step.add(updater->optimizer, std::move(member), before, gradient, lr);
    }
  }
  step.commit();
}

template <auto kFunction>
auto of_gradients(const Gradients& self) {
  const IeeeMode mode;
  return kFunction(self.arrays);
}

void bind_gradients(nb::module_& module) {
  module.def("own_gradient", [](const Parameter& parameter) {
    return parameter.grad ? std::optional(DeviceArray{parameter.grad}) : std::nullopt;
  });
  module.def("gradient_for", [](const Parameter& parameter, nb::handle given) {
    return DeviceArray{fitted("gradient", given, parameter)};
  });
  module.def("value_for_routing", [](const Parameter& parameter) { return DeviceArray{parameter.value}; });

  nb::class_<Gradients>(module, "Gradients")
      .def("__init__",
           [](Gradients* self, std::vector<std::shared_ptr<Parameter>> parameters) {
             std::vector<Array> arrays;
             for (const auto& parameter : parameters) arrays.push_back(parameter->grad);
             new (self) Gradients{std::move(parameters), std::move(arrays)};
           })
      .def("sum_of_squares", of_gradients<optim::sum_of_squares>)
      .def("all_finite", of_gradients<optim::all_finite>)
      .def("scaled",
           [](const Gradients& self, double factor) {
             const IeeeMode mode;
             return Gradients{self.parameters, optim::scaled(self.arrays, factor)};
           })
      .def("assign", [](const Gradients& self) {
        for (size_t i = 0; i < self.arrays.size(); ++i) self.parameters[i]->grad = self.arrays[i];
      });
}

}  // namespace

void bind_optim(nb::module_& module) {
  bind_gradients(module);
  nb::class_<Updater>(module, "Updater")
      .def("__init__", [](Updater* self, const std::string& optimizer,
                          const nb::dict& options) { new (self) Updater{optimizer_of(optimizer, options)}; })
      .def("add", add_member)
      .def("kept", kept)
      .def("truncate",
           [](Updater& self, size_t size) { self.members.resize(std::min(size, self.members.size())); })
      .def("zero_grad", [](const Updater& self) {
        for (size_t i = 0; i < self.members.size(); ++i) self.members[i]->parameter->grad = {};
      });
  module.def("step", step);
  module.def("power", optim::power);
  module.def("cos_pi", optim::cos_pi);
}

}  // namespace tapelaws::python
