// A backend in C, on the pipe. It keeps the `strict` order of roundings, and so reaches every level.
//
//   cc -O2 -ffp-contract=off examples/pipe_backend.c -o pipe_backend
//   tapelaws certify --command ./pipe_backend --require bitwise
#define _POSIX_C_SOURCE 200809L
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// JSON is read where it lies: a value is a pointer to its first character. The suite sends only valid cases,
// and no string of a tape case has an escape in it.
typedef const char* Json;

static Json trimmed(Json at) { return at + strspn(at, " ,:"); }

static Json after(Json at) {
  if (*at == '"') return strchr(at + 1, '"') + 1;
  if (*at != '[' && *at != '{') return at + strcspn(at, ",]}");
  for (at = trimmed(at + 1); *at != ']' && *at != '}';) at = trimmed(after(at));
  return at + 1;
}

static Json item_at(Json at) {
  at = trimmed(at);
  return *at == ']' || *at == '}' ? NULL : at;
}

static Json first(Json list) { return list ? item_at(list + 1) : NULL; }
static Json next(Json item) { return item_at(after(item)); }

static int is(Json string, const char* text) {
  return strncmp(string + 1, text, strlen(text)) == 0 && string[strlen(text) + 1] == '"';
}

static Json member(Json object, const char* name) {
  for (Json key = first(object); key; key = next(next(key))) {
    if (is(key, name)) return next(key);
  }
  return NULL;
}

enum { kMaxRank = 8 };

typedef struct {
  int rank;
  long extent[kMaxRank];
} Shape;

typedef struct {
  Json op;
  long args[2];
  Shape shape;
  Shape read_as;  // The shape, but with an extent of 1 for each axis that a sum has removed.
  float *value, *grad;
} Node;

static long elements(Shape shape) {
  long count = 1;
  for (int axis = 0; axis < shape.rank; ++axis) count *= shape.extent[axis];
  return count;
}

static float* zeros(Shape shape) { return calloc(elements(shape) + 1, sizeof(float)); }
static long from_end(Shape shape, int count) {
  return count <= shape.rank ? shape.extent[shape.rank - count] : 1;
}

// The element of `small` that is broadcast to this element of `large`.
static long source_of(long element, Shape large, Shape small) {
  long source = 0, stride = 1;
  for (int count = 1; count <= large.rank; ++count) {
    source += element % from_end(large, count) % from_end(small, count) * stride;
    stride *= from_end(small, count);
    element /= from_end(large, count);
  }
  return source;
}

static float* summed(const float* terms, Shape large, Shape small) {
  float* totals = zeros(small);
  for (long element = 0; element < elements(large); ++element)
    totals[source_of(element, large, small)] += terms[element];
  return totals;
}

static float* read_tensor(Json tensor, Shape* shape) {
  shape->rank = 0;
  for (Json n = first(member(tensor, "shape")); n; n = next(n)) shape->extent[shape->rank++] = atol(n);
  float* read = zeros(*shape);
  Json digits = member(tensor, "hex") + 1;
  for (long element = 0; element < elements(*shape); ++element) {
    char one[9] = {0};
    const uint32_t word = strtoul(memcpy(one, digits + 8 * element, 8), NULL, 16);
    memcpy(read + element, &word, sizeof word);
  }
  return read;
}

static void write_tensor(const float* tensor, Shape shape) {
  if (!tensor) {
    printf("null");
    return;
  }
  printf("{\"shape\": [");
  for (int axis = 0; axis < shape.rank; ++axis) printf("%s%ld", axis ? ", " : "", shape.extent[axis]);
  printf("], \"hex\": \"");
  for (long element = 0; element < elements(shape); ++element) {
    uint32_t word;
    memcpy(&word, tensor + element, sizeof word);
    printf("%08x", (unsigned)word);
  }
  printf("\"}");
}

static void record_sum(Node* node, const Node* x, Json given) {
  Json axes = first(member(given, "axes")), keepdims = member(given, "keepdims");
  unsigned gone = axes ? 0 : ~0u;
  for (; axes; axes = next(axes)) gone |= 1u << (atol(axes) + x->shape.rank) % x->shape.rank;
  node->read_as = x->shape;
  for (int axis = 0; axis < x->shape.rank; ++axis) {
    const int is_gone = gone >> axis & 1;
    if (is_gone) node->read_as.extent[axis] = 1;
    if (!is_gone || (keepdims && *keepdims == 't'))
      node->shape.extent[node->shape.rank++] = node->read_as.extent[axis];
  }
  node->value = summed(x->value, x->shape, node->read_as);
}

static void record_pair(Node* node, const Node* a, const Node* b) {
  const int rank = node->shape.rank = a->shape.rank > b->shape.rank ? a->shape.rank : b->shape.rank;
  for (int count = 1; count <= rank; ++count) {
    node->shape.extent[rank - count] = from_end(from_end(a->shape, count) == 1 ? b->shape : a->shape, count);
  }
  node->value = zeros(node->shape);
  for (long element = 0; element < elements(node->shape); ++element) {
    const float x = a->value[source_of(element, node->shape, a->shape)];
    const float y = b->value[source_of(element, node->shape, b->shape)];
    node->value[element] = is(node->op, "add") ? x + y : x * y;
  }
}

static void record(Node* tape, Node* node, Json given) {
  node->op = member(given, "op");
  int count = 0;
  for (Json arg = first(member(given, "args")); arg; arg = next(arg)) node->args[count++] = atol(arg);
  if (count == 0) node->value = read_tensor(member(given, "value"), &node->shape);
  if (count == 1) record_sum(node, tape + node->args[0], given);
  if (count == 2) record_pair(node, tape + node->args[0], tape + node->args[1]);
}

// Takes over `part`. A broadcast is undone first, and the first contribution moves in unchanged.
static void deliver(Node* target, float* part, Shape shape) {
  if (shape.rank != target->shape.rank ||
      memcmp(shape.extent, target->shape.extent, shape.rank * sizeof(long))) {
    float* totals = summed(part, shape, target->shape);
    free(part);
    part = totals;
  }
  for (long element = 0; target->grad && element < elements(target->shape); ++element)
    part[element] += target->grad[element];
  free(target->grad);
  target->grad = part;
}

static void send(Node* tape, const Node* node) {
  const int is_sum = is(node->op, "sum"), is_mul = is(node->op, "mul");
  for (int side = 0; side < (is_sum ? 1 : 2); ++side) {
    Node *target = tape + node->args[side], *other = tape + node->args[1 - side];
    const Shape shape = is_sum ? target->shape : node->shape;
    float* part = zeros(shape);
    for (long element = 0; element < elements(shape); ++element) {
      part[element] = node->grad[is_sum ? source_of(element, shape, node->read_as) : element];
      if (is_mul) part[element] *= other->value[source_of(element, shape, other->shape)];
    }
    deliver(target, part, shape);
  }
}

static void sweep(Node* tape, Json pass) {
  Node* output = tape + atol(member(pass, "output"));
  Json seed = member(pass, "seed");
  output->grad = seed ? read_tensor(seed, &output->shape) : zeros(output->shape);
  for (long element = 0; !seed && element < elements(output->shape); ++element) output->grad[element] = 1;
  for (long k = output - tape; k >= 0; --k) {
    if (tape[k].grad && !is(tape[k].op, "leaf")) send(tape, tape + k);
  }
}

static void answer(Json request) {
  long size = 0;
  for (Json node = first(member(request, "nodes")); node; node = next(node)) ++size;
  Node *tape = calloc(size + 1, sizeof(Node)), *end = tape;
  for (Json node = first(member(request, "nodes")); node; node = next(node)) record(tape, end++, node);
  Json pass = first(member(request, "backward"));
  if (pass) sweep(tape, pass);
  for (int grads = 0; grads < 2; ++grads) {
    fputs(grads ? "], \"grads\": [" : "{\"values\": [", stdout);
    for (Node* node = tape; node < end; ++node) {
      fputs(node == tape ? "" : ", ", stdout);
      write_tensor(grads ? node->grad : node->value, node->shape);
    }
  }
  puts("]}");
  for (Node* node = tape; node < end; ++node) free(node->value), free(node->grad);
  free(tape);
}

int main(void) {
  char* line = NULL;
  for (size_t room = 0; getline(&line, &room, stdin) > 0; fflush(stdout)) {
    if (is(member(line, "kind"), "hello")) {
      puts(
          "{\"name\": \"pipe_backend.c\", \"ops\": [\"leaf\", \"add\", \"mul\", \"sum\"], \"features\": "
          "[\"seed\"]}");
    } else {
      answer(line);
    }
  }
  free(line);
}
