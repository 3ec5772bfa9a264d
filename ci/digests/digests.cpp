// Prints a digest of the results of every op and optimizer, on inputs that are the same on any machine.
// ci/aarch64 compares two architectures' lines.
#include <cinttypes>
#include <cstdio>
#include <cstring>
#include <limits>
#include <random>

#include "cpu/device.h"
#include "float_mode.h"
#include "ops.h"
#include "optim/gradients.h"
#include "optim/step.h"
#include "tape.h"

namespace {

using namespace tapelaws;

enum class Distribution { moderate, wide, special };

template <class T>
class Trials {
 public:
  Trials(Device& device, Profile profile) : device_(device), profile_(profile) {}

  void print_all() {
    print_element_ops();
    print_reductions();
    print_movements();
    print_layers();
    print_optimizers();
  }

 private:
  using Shapes = std::vector<std::vector<Shape>>;
  static constexpr Dtype kDtype = sizeof(T) == 4 ? Dtype::float32 : Dtype::float64;

  // Only the generator's raw words are used: the standard leaves its distributions to each library.
  T number(Distribution distribution) {
    using Limits = std::numeric_limits<T>;
    constexpr T kSpecials[] = {0,
                               -T(0),
                               Limits::infinity(),
                               -Limits::infinity(),
                               Limits::quiet_NaN(),
                               Limits::denorm_min(),
                               -Limits::min(),
                               Limits::max(),
                               -100,
                               88.5};
    const uint64_t word = random_();
    if (distribution == Distribution::special && word % 16 == 0)
      return kSpecials[word / 16 % std::size(kSpecials)];
    if (distribution != Distribution::wide) return T(int64_t(word)) * T(0x1p-61);
    T any;
    std::memcpy(&any, &word, sizeof any);
    return any;
  }

  Array array(const Shape& shape, Distribution distribution) {
    std::vector<T> elements(shape.elements());
    for (T& element : elements) element = number(distribution);
    return Array::from_host(device_, kDtype, shape, elements.data());
  }

  // FNV-1a, with one word for every NaN.
  void take_in(double number) {
    digest_ = (digest_ ^ (number == number ? word_of(number) : kNanWord)) * 0x100000001b3;
    digest_ ^= digest_ >> 32;
    ++elements_;
  }

  void take_in(const Array& array) {
    for (Index i = 0; i < array.elements(); ++i) take_in(static_cast<const T*>(array.data())[i]);
  }

  void print(const char* name) {
    std::printf("%s %s %s: %lld elements, %016" PRIx64 "\n", name, name_of(kDtype),
                profile_ == Profile::fast ? "fast" : "strict", std::exchange(elements_, 0),
                std::exchange(digest_, 0));
  }

  void print_op(const char* name, const Op& op, const Shapes& trials) {
    for (const std::vector<Shape>& shapes : trials) {
      for (Distribution distribution : {Distribution::moderate, Distribution::wide, Distribution::special}) {
        Tape tape(device_, profile_);
        std::vector<NodeId> leaves;
        for (const Shape& shape : shapes)
          tape.hold(leaves.emplace_back(tape.source(array(shape, distribution), false)));
        const NodeId output = tape.record(op, {leaves.data(), leaves.size()});
        tape.backward(output, array(tape.value(output).shape(), Distribution::moderate));
        take_in(tape.value(output));
        for (NodeId leaf : leaves) {
          if (tape.grad(leaf)) take_in(tape.grad(leaf));
        }
      }
    }
    print(name);
  }

#define UNARY(name, trials, ...) \
  print_op(#name, [](const Call& c) { return ops::name(c.profile, c[0], ##__VA_ARGS__); }, trials)
#define BINARY(name, trials) \
  print_op(#name, [](const Call& c) { return ops::name(c.profile, c[0], c[1]); }, trials)

  void print_element_ops() {
    const Shapes one{{{20011}}}, two{{{4099}, {4099}}, {{37, 1, 131}, {5, 1}}};
    BINARY(add, two), BINARY(sub, two), BINARY(mul, two), BINARY(div, two), BINARY(mse_loss, two);
    UNARY(neg, one), UNARY(relu, one), UNARY(sqrt, one), UNARY(exp, one), UNARY(log, one), UNARY(tanh, one);
    UNARY(gelu, one), UNARY(pow, one, -5), UNARY(sin, one), UNARY(cos, one), UNARY(erf, one);
    UNARY(log1p, one), UNARY(expm1, one), BINARY(power, two);
    BINARY(less, two), BINARY(less_equal, two), BINARY(equal, two);
    print_op("where", [](const Call& c) { return ops::where(c.profile, c[0], c[1], c[2]); },
             {{{4099}, {4099}, {1}}});
  }

  void print_reductions() {
    const Shapes matrices{{{4101, 131}}, {{9, 8195}}};
    for (Index axis : {0, 1}) {
      print_op("sum", [=](const Call& c) { return ops::sum(c.profile, c[0], {axis}, false); }, matrices);
      print_op("max", [=](const Call& c) { return ops::max(c.profile, c[0], {axis}, false); }, matrices);
    }
    UNARY(mean, matrices, {}, false);
    const Shapes plain{
        {{101, 261}, {261, 263}}, {{1, 77}, {77, 45}}, {{45, 77}, {77, 1}}, {{3, 5, 17}, {17, 9}}};
    const Shapes turned{{{101, 261}, {37, 261}}, {{1, 512}, {45, 512}}};
    BINARY(matmul, plain), BINARY(matmul_nt, turned);
  }

  void print_movements() {
    const Shapes block{{{3, 35, 67}}};
    UNARY(reshape, block, {105, 67}), UNARY(transpose, block, {0, 2, 1}), UNARY(slice, block, 2, 3, 60, 2);
    UNARY(index_select, block, 1, {4, 0, 4, 4, 34}), UNARY(broadcast_to, block, {2, 3, 35, 67});
    print_op("scatter_add",
             [](const Call& c) { return ops::scatter_add(c.profile, c[0], c[1], 0, {2, 0, 2, 2}); },
             {{{3, 5}, {2, 2}}});
    print_op("concat", [](const Call& c) { return ops::concat(c.operands, 1); }, {{{3, 5}, {3, 19}}});
  }

  void print_layers() {
    const Shapes rows{{{5, 7}}, {{5, 128}}, {{5, 4131}}};
    UNARY(softmax, rows), UNARY(cross_entropy, rows, {0, 6, 3, 3, 1});
    print_op("layer_norm", [](const Call& c) { return ops::layer_norm(c.profile, c[0], c[1], c[2], 1e-5); },
             {{{40, 131}, {131}, {131}}});
  }

  void print_optimizers() {
    using optim::Kind;
#define X(name, ...) {#name, Kind::name},
    const std::pair<const char*, Kind> kinds[] = {TAPELAWS_OPTIMIZERS(X)};
#undef X
    for (const auto& [name, kind] : kinds) {
      optim::Optimizer optimizer{kind};
      optimizer.weight_decay = 0.01, optimizer.eps = 1e-8, optimizer.alpha = 0.99, optimizer.beta1 = 0.9,
      optimizer.beta2 = 0.999;
      optimizer.momentum = kind == Kind::sgd || kind == Kind::rmsprop ? 0.9 : 0;
      optimizer.momentum_schedule = true, optimizer.momentum_decay = 0.004;
      const auto member = std::make_shared<optim::Member>();
      member->parameter = std::make_shared<Parameter>(Parameter{array({4131}, Distribution::special), {}});
      for (int steps = 0; steps < 12; ++steps) {
        const Array gradient = array({4131}, Distribution::moderate);
        take_in(optim::sum_of_squares({gradient}));
        optim::Step step(1);
        step.add(optimizer, member, gradient, 0.03);
        step.commit();
        take_in(member->parameter->value);
      }
      print(name);
    }
  }

  Device& device_;
  const Profile profile_;
  std::mt19937_64 random_;
  uint64_t digest_ = 0;
  Index elements_ = 0;
};

}  // namespace

int main() {
  const IeeeMode mode;
  Device& device = cpu::make_device(cpu::instruction_sets().back(), 2, 1000);
  for (Profile profile : {Profile::strict, Profile::fast}) {
    Trials<float>(device, profile).print_all();
    Trials<double>(device, profile).print_all();
  }
}
