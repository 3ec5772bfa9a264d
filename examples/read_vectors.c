// Tests a tanh and its gradient against exported vectors, with no Python and no library.
//
//   tapelaws export --out vectors --law op.tanh --dtype float32
//   cc examples/read_vectors.c -lm -o read_vectors && ./read_vectors < vectors/op.tanh.jsonl
#define _POSIX_C_SOURCE 200809L
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// The kernel under test.
static float forward(float x) { return tanhf(x); }
static float backward(float y, float cotangent) { return cotangent * (1 - y * y); }

// What follows the next `text`. A real project would use its JSON parser.
static const char* after(const char* at, const char* text) {
  at = at ? strstr(at, text) : NULL;
  return at ? at + strlen(text) : NULL;
}

static const char* tensor(const char* at, const char* key) { return after(after(at, key), "\"hex\": \""); }

static float element(const char* hex, size_t index) {
  char digits[9] = {0};
  const uint32_t word = strtoul(memcpy(digits, hex + 8 * index, 8), NULL, 16);
  float number;
  return *(float*)memcpy(&number, &word, sizeof number);
}

static int holds(float got, const char* low, const char* high, size_t index) {
  return isnan(element(low, index)) || (element(low, index) <= got && got <= element(high, index));
}

int main(void) {
  char* line = NULL;
  size_t room = 0, number = 0, checked = 0, failed = 0;
  while (++number, getline(&line, &room, stdin) > 0) {
    // It runs only tanh of one leaf, in float32, and skips the tapes that have other nodes.
    const char* op = after(line, "}}, {\"op\": \"tanh\", \"args\": [0]}], \"backward\": [{\"output\": 1");
    if (!op || !after(line, "\"dtype\": \"float32\"") || !after(line, "[{\"op\": \"leaf\"")) continue;
    const char *x = tensor(line, "\"value\""), *seed = tensor(op, "\"seed\"");
    const char *y_low = tensor(op, "\"low\""), *y_high = tensor(y_low, "\"high\"");
    const char *grad_low = tensor(y_high, "\"low\""), *grad_high = tensor(grad_low, "\"high\"");
    for (size_t i = 0; x[8 * i] != '"'; ++i, ++checked) {
      const float y = forward(element(x, i)), grad = backward(y, seed ? element(seed, i) : 1);
      if (holds(y, y_low, y_high, i) && holds(grad, grad_low, grad_high, i)) continue;
      if (!failed++)
        printf("line %zu: tanh(%.9g) gave %.9g, gradient %.9g\n", number, element(x, i), y, grad);
    }
  }
  free(line);
  printf("%zu of %zu elements are outside their bounds\n", failed, checked);
  return failed || !checked;
}
