// TensorFlow.js as a backend, on its CPU kernels.
//
//   npm install --prefix examples/node
//   tapelaws certify --command "node examples/node/tfjs.js"
import * as tf from "@tensorflow/tfjs"; // tfjs-core alone registers no gradients.
import { serve } from "./pipe.js";

const tensor = ({ shape, data }) => tf.tensor(data, shape);
const array = (x) => x && { shape: x.shape, data: Float32Array.from(x.dataSync()) };
const plain = (name) => (operands) => tf[name](...operands);
const fromFirst = (axis, x) => (axis < 0 ? axis + x.rank : axis);
const reduction = (name) => ([x], { axes = [], keepdims = false }) =>
  tf[name](x, x.rank && axes?.length ? axes.map((axis) => fromFirst(axis, x)) : null, keepdims);
const SAME_NAMES =
  "add sub mul div neg abs sign sqrt rsqrt reciprocal exp expm1 log log1p sin cos erf tanh sigmoid softplus " +
  "relu softmax maximum minimum";

const ops = {
  leaf: tensor,
  constant: tensor,
  ...Object.fromEntries(SAME_NAMES.split(" ").map((name) => [name, plain(name)])),
  ...Object.fromEntries(["sum", "mean", "max", "min", "prod"].map((name) => [name, reduction(name)])),
  log_softmax: plain("logSoftmax"),
  power: plain("pow"),
  pow: ([x], { exponent }) => tf.pow(x, exponent),
  leaky_relu: ([x], { slope = 0.01 }) => tf.leakyRelu(x, slope),
  matmul: plain("matMul"),
  matmul_nt: ([x, w]) => tf.matMul(x, w, false, true),
  cumsum: ([x], { axis }) => tf.cumsum(x, fromFirst(axis, x)),
  reshape: ([x], { shape }) => tf.reshape(x, shape),
  broadcast_to: ([x], { shape }) => tf.broadcastTo(x, shape),
  transpose: ([x], { axes }) => tf.transpose(x, axes.map((axis) => fromFirst(axis, x))),
  concat: (parts, { axis }) => tf.concat(parts, axis),
  slice: ([x], { axis, start, stop }) => {
    const along = (value, otherwise) => x.shape.map((_, k) => (k === fromFirst(axis, x) ? value : otherwise));
    return tf.slice(x, along(start, 0), along(stop - start, -1));
  },
  mse_loss: ([a, b]) => tf.mean(tf.squaredDifference(a, b)),
  cross_entropy: ([logits], { targets }) => {
    const labels = tf.equal(tf.range(0, logits.shape[1], 1, "int32"), tf.tensor(targets, [targets.length, 1], "int32"));
    return tf.losses.softmaxCrossEntropy(labels.toFloat(), logits);
  },
};

function gradients(forward, leaves, [cotangent]) {
  const output = () => forward(leaves)[0];
  if (leaves.length === 0) return [[array(output())], []];
  // Unlike tf.grads, this allows a leaf that the output does not depend on.
  const { value, grads } = tf.engine().gradients(output, leaves, cotangent && tensor(cotangent), true);
  return [[array(value)], grads.map(array)];
}

// An option that a case leaves out has PyTorch's default, since the hello names no other dialect.
const optimizers = {
  sgd: ({ lr = 1e-3, momentum = 0, nesterov = false }) =>
    momentum ? tf.train.momentum(lr, momentum, nesterov) : tf.train.sgd(lr),
  adam: ({ lr = 1e-3, betas = [0.9, 0.999], eps = 1e-8 }) => tf.train.adam(lr, ...betas, eps),
  adamax: ({ lr = 2e-3, betas = [0.9, 0.999], eps = 1e-8 }) => tf.train.adamax(lr, ...betas, eps),
  adadelta: ({ lr = 1, rho = 0.9, eps = 1e-6 }) => tf.train.adadelta(lr, rho, eps),
  adagrad: ({ lr = 1e-2, initial_accumulator_value = 0 }) => tf.train.adagrad(lr, initial_accumulator_value),
  rmsprop: ({ lr = 1e-2, alpha = 0.99, momentum = 0, eps = 1e-8, centered = false }) =>
    tf.train.rmsprop(lr, alpha, momentum, eps, centered),
};

function optimizer({ rule, options, params, steps }) {
  const variables = params.map((param) => tf.variable(tensor(param)));
  const made = optimizers[rule](options);
  return steps.map(({ grads }) => {
    made.applyGradients(variables.map(({ name }, k) => ({ name, tensor: grads[k] && tensor(grads[k]) })));
    return variables.map(array);
  });
}

const hello = {
  name: "TensorFlow.js",
  versions: { tfjs: tf.version_core, node: process.versions.node },
  features: ["seed"],
  // It has no tensors of a higher rank, and its strided slice has no gradient.
  limits: { max_rank: 6, ops: { slice: { fields: { step: [1] } } } },
  rules: {
    sgd: ["lr", "momentum", "nesterov"],
    adam: ["lr", "betas", "eps"],
    adamax: ["lr", "betas", "eps"],
    adadelta: ["lr", "rho", "eps"],
    adagrad: ["lr", "initial_accumulator_value"],
    rmsprop: ["lr", "alpha", "momentum", "eps", "centered"],
  },
  pinned: {
    adam: { shared_step_count: true },
    adamax: { shared_step_count: true, eps_after_maximum: true },
    adagrad: { eps: 1e-7, eps_inside_root: true },
    rmsprop: { eps_inside_root: true, momentum_after_lr: true },
  },
};

async function around(work) {
  tf.engine().startScope();
  try {
    return await work();
  } finally {
    tf.engine().endScope();
    tf.disposeVariables();
  }
}

tf.env().set("PROD", true); // Or it prints advice on every start.
await tf.setBackend("cpu");
await serve({ hello, ops, gradients, optimizer, around });
