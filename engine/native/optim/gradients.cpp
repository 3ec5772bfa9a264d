#include "optim/gradients.h"

#include <algorithm>
#include <cmath>

#include "kernels/walk.h"
#include "primitives.h"

namespace tapelaws::optim {
namespace {

// The positions of the gradients that one launch can take: they have elements, and share a GPU and a dtype.
struct Group {
  Device& device;
  Dtype dtype;
  std::vector<size_t> positions = {};
};

bool is_for_a_group(const Array& gradient) { return !gradient.device().is_host && gradient.elements(); }

std::vector<Group> groups_of(const std::vector<Array>& gradients) {
  std::vector<Group> groups;
  for (size_t position = 0; position < gradients.size(); ++position) {
    const Array& g = gradients[position];
    if (!g || !is_for_a_group(g)) continue;
    const auto found = std::find_if(groups.begin(), groups.end(), [&](const Group& group) {
      return &group.device == &g.device() && group.dtype == g.dtype();
    });
    (found == groups.end() ? groups.emplace_back(Group{g.device(), g.dtype()}) : *found)
        .positions.push_back(position);
  }
  return groups;
}

// Gives each item its first chunk, and returns the number of chunks.
Index number_chunks(std::vector<ListItem>& items) {
  Index chunks = 0;
  for (ListItem& item : items) chunks = (item.first_chunk = chunks) + pieces(item.elements, kChunk);
  return chunks;
}

void launch(ListKernel kernel, const Group& group, std::vector<ListItem> items, double scalar = 0) {
  const Index chunks = number_chunks(items);
  const Array table = table_on(group.device, items);
  group.device.on_list(
      kernel, group.dtype,
      {nullptr, static_cast<const ListItem*>(table.data()), Index(items.size()), chunks, scalar});
}

// One launch for each level of the tallest tree. The tree of a single sum is that sum, so the others wait.
Array sums_of(const Group& group, const std::vector<Array>& gradients, ListKernel kernel) {
  std::vector<ListItem> items;
  for (size_t position : group.positions) {
    items.push_back({nullptr, gradients[position].data(), gradients[position].elements(), 0});
  }
  for (Array terms;; kernel = ListKernel::sum) {
    Array parts(group.device, group.dtype, {number_chunks(items)});
    for (ListItem& item : items)
      item.out = static_cast<char*>(parts.data()) + item.first_chunk * size_of(group.dtype);
    launch(kernel, group, items);
    if (parts.elements() == Index(items.size())) return parts;
    for (ListItem& item : items) item = {nullptr, item.out, pieces(item.elements, kChunk), 0};
    terms = std::move(parts);
  }
}

template <class T>
std::vector<double> read_as(const Array& array) {
  std::vector<T> elements(array.elements());
  array.copy_to_host(elements.data());
  return {elements.begin(), elements.end()};
}

std::vector<double> read(const Array& array) {
  return array.dtype() == Dtype::float32 ? read_as<float>(array) : read_as<double>(array);
}

// Each gradient's terms are a `fast` sum. Those are folded in order for each dtype, and the two added.
// A term is `term` of an element with itself, and `on_list` is the same for a group.
double total(const std::vector<Array>& gradients, Map term, ListKernel on_list) {
  std::vector<double> sums(gradients.size());
  for (const Group& group : groups_of(gradients)) {
    const std::vector<double> theirs = read(sums_of(group, gradients, on_list));
    for (size_t i = 0; i < theirs.size(); ++i) sums[group.positions[i]] = theirs[i];
  }
  float narrow = 0;
  double wide = 0;
  for (size_t position = 0; position < gradients.size(); ++position) {
    const Array& g = gradients[position];
    if (!g || !g.elements()) continue;
    const double own =
        is_for_a_group(g) ? sums[position] : read(sum(Profile::fast, binary(term, g, g), kAllAxes, {}))[0];
    if (g.dtype() == Dtype::float32) {
      narrow += float(own);
    } else {
      wide += own;
    }
  }
  return narrow + wide;
}

}  // namespace

double sum_of_squares(const std::vector<Array>& gradients) {
  return total(gradients, Map::mul, ListKernel::sum_squares);
}

// g - g is zero if g is finite, and otherwise NaN.
bool all_finite(const std::vector<Array>& gradients) {
  return !std::isnan(total(gradients, Map::sub, ListKernel::sum_differences));
}

std::vector<Array> scaled(const std::vector<Array>& gradients, double factor) {
  std::vector<Array> results;
  for (const Array& g : gradients) {
    results.push_back(!g                  ? Array()
                      : is_for_a_group(g) ? g.sibling(g.shape())
                                          : unary(Map::mul_scalar, g, factor));
  }
  for (const Group& group : groups_of(gradients)) {
    std::vector<ListItem> items;
    for (size_t position : group.positions) {
      items.push_back(
          {results[position].data(), gradients[position].data(), gradients[position].elements(), 0});
    }
    launch(ListKernel::scale, group, std::move(items), factor);
  }
  return results;
}

}  // namespace tapelaws::optim
