// Composites for which the host has kernels. Python has checked their shapes, and none has an extent of 0.
#include "kernels/walk.h"
#include "ops.h"
#include "pullback.h"

namespace tapelaws::ops {
namespace {

// A band of unfolded windows has about so many elements.
constexpr Index kBandElements = 1 << 16;

template <class Args>
void run(Layer layer, Profile profile, const Array& like, const Args& args, Tasks tasks) {
  like.device().run_layer(layer, profile, like.dtype(), &args, tasks);
}

Shape with_windows(const Shape& x, Index channels, const Windows& windows) {
  const Shape shape = x.with(1, channels).with(x.rank() - 1, windows.across.out);
  return x.rank() == 4 ? shape.with(2, windows.down.out) : shape;
}

// The largest multiple of `unit` that cuts `extent` evenly into bands of about `wanted`.
Index even_band(Index extent, Index wanted, Index unit) {
  return lesser(extent, pieces(pieces(extent, pieces(extent, wanted)), unit) * unit);
}

ConvArgs conv_args(const Shape& x, const Shape& weight, const Windows& windows) {
  const Index groups = x[1] / weight[1];
  return {nullptr, nullptr, nullptr, nullptr, x[0], groups, weight[1], weight[0] / groups, 0, windows};
}

double work_of(const ConvArgs& a) {
  return double(a.images * a.groups * a.terms()) * a.windows.outputs() *
         (1 + double(a.filters) / kMultiplyAddsPerElement);
}

Array conv_input_gradient(const Pullback& p, ConvArgs a) {
  const Array turned = transposed(p.operand(1).reshaped({a.groups, a.filters, a.terms()})),
              out = turned.sibling(p.shape(0));
  const Index taps = a.windows.taps(), area = a.windows.outputs();
  a.out = out.data(), a.weight = turned.data(), a.gradient = p.gradient.data();
  a.band = even_band(a.channels, pieces(greater(kBandElements / area, 144), taps), 2);
  run(Layer::conv_input_vjp, p.profile, out, a,
      {a.images * a.groups * pieces(a.channels, a.band), a.windows.are_points() ? 0 : a.band * taps * area,
       work_of(a)});
  return out;
}

Array conv_weight_gradient(const Pullback& p, ConvArgs a) {
  const Array out = p.gradient.sibling(p.shape(1));
  a.out = out.data(), a.x = p.operand(0).data(), a.gradient = p.gradient.data();
  a.band = even_band(a.terms(), lesser(128, pieces(a.terms(), 2)), 16);
  const Index count = a.groups * pieces(a.filters, kFilterBand) * pieces(a.terms(), a.band);
  const Index lanes = (lesser(a.images, kSumLanes) + 1) * lesser(a.filters, kFilterBand);
  run(Layer::conv_weight_vjp, p.profile, out, a, {count, a.band * (lanes + a.windows.outputs()), work_of(a)});
  return out;
}

Shape for_channels(const Shape& y) { return y.rank() == 4 ? Shape{y[1], 1, 1} : Shape{y[1], 1}; }

AttentionArgs attention_args(const std::vector<const Array*>& operands, double scale, bool causal) {
  const Shape &q = operands[0]->shape(), &v = operands[2]->shape();
  AttentionArgs a{};
  a.q = operands[0]->data(), a.k = operands[1]->data(), a.v = operands[2]->data();
  a.heads = q[1], a.groups = v[1], a.queries = q[2], a.keys = v[2], a.width = q[3], a.value_width = v[3];
  a.scale = scale, a.causal = causal;
  if (operands.size() < 4) return a;
  a.mask = operands[3]->data();
  for (Index axis = 3, stride = 1; axis >= 0; --axis) {
    const Index extent = operands[3]->shape().from_end(4 - axis);
    a.mask_stride[axis] = extent == 1 ? 0 : stride;
    stride *= extent;
  }
  return a;
}

double work_of(const AttentionArgs& a, Index batch) {
  return double(batch * a.heads * a.queries) * a.keys *
         (4 + double(a.width + a.value_width) / kMultiplyAddsPerElement);
}

Reads each_reads_all(int count) {
  Reads reads;
  for (int operand = 0; operand < count; ++operand) {
    for (int value = 0; value < count; ++value) reads.push_back({operand, value});
  }
  return reads;
}

}  // namespace

Recorded conv(const Call& call, const Windows& windows) {
  const ConvArgs shared = conv_args(call[0].shape(), call[1].shape(), windows);
  const Array y = call[0].sibling(with_windows(call[0].shape(), call[1].shape()[0], windows));
  const bool has_bias = call.operands.size() > 2;
  ConvArgs a = shared;
  a.out = y.data(), a.x = call[0].data(), a.weight = call[1].data();
  a.band = even_band(windows.outputs(), 256, 32);
  run(Layer::conv, call.profile, y, a,
      {a.images * a.groups * pieces(windows.outputs(), a.band), windows.are_points() ? 0 : a.terms() * a.band,
       work_of(a)});
  if (has_bias) map_into(y, Map::add, {y, {call[2], for_channels(y.shape())}});
  const auto vjp = [=](Pullback& p) {
    p.send(0, [&] { return conv_input_gradient(p, shared); });
    p.send(1, [&] { return conv_weight_gradient(p, shared); });
    if (has_bias)
      p.send(2, [&] {
        return sum_to(p.profile, p.gradient, for_channels(p.gradient.shape())).reshaped(p.shape(2));
      });
  };
  return {y, vjp, &kEachReadsTheOther};
}

Recorded max_pool(const Call& call, const Windows& windows) {
  const Shape& shape = call[0].shape();
  const Index planes = shape[0] * shape[1];
  const Tasks tasks{planes, 2 * windows.outputs(), double(planes * windows.outputs()) * windows.taps()};
  const Array y = call[0].sibling(with_windows(shape, shape[1], windows));
  run(Layer::max_pool, call.profile, y, PoolArgs{y.data(), call[0].data(), nullptr, windows}, tasks);
  const auto vjp = [=](Pullback& p) {
    p.send(0, [&] {
      const Array out = p.gradient.sibling(p.shape(0));
      run(Layer::max_pool_vjp, p.profile, out,
          PoolArgs{out.data(), p.operand(0).data(), p.gradient.data(), windows}, tasks);
      return out;
    });
  };
  return {y, vjp, &kReadsOperand};
}

Recorded batch_norm(const Call& call, double eps) {
  const Shape& shape = call[0].shape();
  const Index images = shape[0], channels = shape[1], area = shape.stride(1);
  const Tasks tasks{channels, 2 * images * area, 2.0 * call[0].elements()};
  const Array y = call[0].sibling(shape), moments = y.sibling({channels, 2});
  run(Layer::batch_norm, call.profile, y,
      ChannelArgs{y.data(),
                  moments.data(),
                  {},
                  call[0].data(),
                  call[1].data(),
                  call[2].data(),
                  nullptr,
                  images,
                  channels,
                  area,
                  eps},
      tasks);
  const auto vjp = [=](Pullback& p) {
    if (!p.takes_gradient(0) && !p.takes_gradient(1) && !p.takes_gradient(2)) return;
    Array to_x = p.takes_gradient(0) ? reused(p.gradient) : Array();
    const Array to_weight = moments.sibling({channels}), to_bias = moments.sibling({channels});
    run(Layer::batch_norm_vjp, p.profile, moments,
        ChannelArgs{to_x ? to_x.data() : nullptr,
                    moments.data(),
                    {to_weight.data(), to_bias.data()},
                    p.operand(0).data(),
                    p.operand(1).data(),
                    nullptr,
                    p.gradient.data(),
                    images,
                    channels,
                    area,
                    eps},
        tasks);
    p.gradient = {};
    p.send(0, [&] { return std::move(to_x); });
    p.send(1, [&] { return to_weight; });
    p.send(2, [&] { return to_bias; });
  };
  static const Reads reads{{0, 0}, {0, 1}, {1, 0}, {1, 1}, {2, 0}, {2, 1}};
  return {y, vjp, &reads};
}

Recorded attention(const Call& call, double scale, bool causal) {
  const int count = call.operands.size();
  const Index batch = call[0].shape()[0];
  AttentionArgs a = attention_args(call.operands, scale, causal);
  const Array y = call[0].sibling(call[0].shape().with(3, a.value_width));
  a.out = y.data();
  run(Layer::attention, call.profile, y, a, {batch * a.heads, kQueryBand * a.keys, work_of(a, batch)});
  const auto vjp = [=](Pullback& p) {
    std::vector<const Array*> operands;
    bool is_wanted = false;
    for (int k = 0; k < count; ++k) is_wanted |= p.takes_gradient(k);
    if (!is_wanted) return;
    for (int k = 0; k < count; ++k) operands.push_back(&p.operand(k));
    AttentionArgs a = attention_args(operands, scale, causal);
    const Array& g = p.gradient;
    Array sent[4] = {g.sibling(p.shape(0)), g.sibling(p.shape(1)), g.sibling(p.shape(2))};
    if (count > 3 && p.takes_gradient(3))
      a.to_scores = (sent[3] = g.sibling(p.shape(0).with(3, a.keys))).data();
    a.to_q = sent[0].data(), a.to_k = sent[1].data(), a.to_v = sent[2].data(), a.gradient = g.data();
    run(Layer::attention_vjp, p.profile, g, a,
        {batch * a.groups, (2 * kQueryBand + a.width + a.value_width) * a.keys, 2 * work_of(a, batch)});
    for (int k = 0; k < count; ++k) p.send(k, [&] { return std::move(sent[k]); });
  };
  static const Reads without_a_mask = each_reads_all(3), with_one = each_reads_all(4);
  return {y, vjp, count > 3 ? &with_one : &without_a_mask};
}

}  // namespace tapelaws::ops
