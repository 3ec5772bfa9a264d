// Puts a JavaScript library on the pipe of `tapelaws certify --command`. It needs nothing but Node.
//
// An array is {shape, data}, where data is a Float32Array or a Float64Array in row-major order.
import { createInterface } from "node:readline";

const TYPES = { float32: Float32Array, float64: Float64Array };
const NAMED_NUMBERS = new Map([["inf", Infinity], ["-inf", -Infinity], ["nan", NaN]]);

/** Throw this to decline a case. Any other error fails it. */
export class Unsupported extends Error {}

/**
 * Answers requests until standard input ends.
 *
 * hello: what the library supports. Its `ops` are filled in from the next argument.
 * ops: `leaf(array)` and `constant(array)` make a tensor, and any other op is `(operands, fields) => tensor`.
 *   A field that has its default may be absent.
 * gradients(forward, leaves, cotangents): `forward(leaves)` gives the outputs, and each has an array for its
 *   cotangent, or null for ones. It returns [outputs, gradients] as arrays, with null for no gradient.
 * optimizer(request): for an optimizer case, the arrays of the parameters after each of its steps.
 * around(work): calls and awaits `work`, for a library that must free its tensors afterwards.
 */
export async function serve({ hello, ops = {}, gradients, optimizer, around = (work) => work() }) {
  console.log = console.info = console.error; // Standard output is for the answers alone.
  const answerTo = async (request) => {
    if (request.kind === "hello") return { ...hello, ops: Object.keys(ops) };
    if (request.kind === "tape") return runTape(request, ops, gradients);
    if (request.kind === "optimizer" && optimizer) return { params: await optimizer(request) };
    throw new Unsupported(`cases of the kind ${request.kind}`);
  };
  for await (const line of createInterface({ input: process.stdin })) {
    let answer;
    try {
      answer = await around(async () => encode(await answerTo(decode(line))));
    } catch (error) {
      answer = encode(error instanceof Unsupported ? { unsupported: error.message } : { refused: `${error}` });
    }
    process.stdout.write(`${answer}\n`);
  }
}

async function runTape({ nodes, backward }, ops, gradients) {
  const leafIds = nodes.flatMap((node, id) => (node.op === "leaf" ? [id] : []));
  const leaves = leafIds.map((id) => ops.leaf(nodes[id].value));
  const forward = (given) => {
    const values = [];
    for (const [id, { op, args, ...fields }] of nodes.entries()) {
      if (op === "leaf") values.push(given[leafIds.indexOf(id)]);
      else if (op === "constant") values.push(ops.constant(fields.value));
      else values.push(ops[op](args.map((arg) => values[arg]), fields));
    }
    return backward.map((pass) => values[pass.output]);
  };
  const result = { values: nodes.map(() => null), grads: nodes.map(() => null) };
  if (backward.length === 0) {
    forward(leaves); // Nothing is read of such a case, which only asks whether its ops raise.
    return result;
  }
  const [outputs, grads] = await gradients(forward, leaves, backward.map((pass) => pass.seed ?? null));
  backward.forEach((pass, k) => (result.values[pass.output] = outputs[k]));
  leafIds.forEach((id, k) => (result.grads[id] = grads[k] ?? null));
  return result;
}

// The pipe's words are big-endian, and a typed array's are little-endian.
const swapped = (bytes, Type) => (Type === Float32Array ? bytes.swap32() : bytes.swap64());

function decode(line) {
  const request = JSON.parse(line);
  if (request.dtype && !TYPES[request.dtype]) throw new Unsupported(request.dtype);
  const revived = (x) => {
    if (typeof x === "string") return NAMED_NUMBERS.get(x) ?? x;
    if (x === null || typeof x !== "object") return x;
    if (Array.isArray(x)) return x.map(revived);
    if ("hex" in x) return decodeArray(x, request.dtype);
    return Object.fromEntries(Object.entries(x).map(([key, value]) => [key, revived(value)]));
  };
  return revived(request);
}

// After a cast, a cotangent has its own node's dtype and not the case's, so its length decides.
function decodeArray({ shape, hex }, dtype) {
  const bytes = Buffer.from(hex, "hex");
  const count = shape.reduce((a, b) => a * b, 1);
  const Type = count ? Object.values(TYPES).find((one) => one.BYTES_PER_ELEMENT * count === bytes.length) : TYPES[dtype];
  return { shape, data: new Type(Uint8Array.from(swapped(bytes, Type)).buffer) };
}

function encode(answer) {
  return JSON.stringify(answer, (_, x) => {
    if (!ArrayBuffer.isView(x?.data)) return x;
    return { shape: x.shape, hex: swapped(Buffer.from(x.data.slice().buffer), x.data.constructor).toString("hex") };
  });
}
