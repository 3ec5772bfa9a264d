#include "cuda/graphs.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

namespace tapelaws::cuda {
namespace {

constexpr size_t kLeastLaunches = 16;
constexpr size_t kMostGraphs = 16;

KernelNode node_of(const Launch& launch, const void** args) {
  *args = launch.args;
  return {launch.kernel, {launch.blocks, 1, 1}, {launch.threads, 1, 1}, 0, args};
}

}  // namespace

bool Graphs::Step::operator==(const Step& other) const {
  return kernel == other.kernel && blocks == other.blocks && threads == other.threads && after == other.after;
}

// A launch waits for the last writer of each array that it touches, and for the readers of the one it writes.
// Going by address also orders the arrays that reuse a block.
std::vector<Graphs::Step> Graphs::steps_of(const std::vector<Launch>& launches) {
  struct Users {
    std::vector<size_t> writer, readers;
  };
  std::unordered_map<const void*, Users> users;
  std::vector<Step> steps;
  for (const Launch& launch : launches) {
    Users& output = users[launch.output()];
    std::vector<size_t> after = output.readers.empty() ? output.writer : output.readers;
    for (const void* array : launch.reads) {
      if (!array) continue;
      Users& input = users[array];
      after.insert(after.end(), input.writer.begin(), input.writer.end());
      input.readers.push_back(steps.size());
    }
    output = {{steps.size()}, {}};
    std::sort(after.begin(), after.end());
    after.erase(std::unique(after.begin(), after.end()), after.end());
    steps.push_back({launch.kernel, launch.blocks, launch.threads, std::move(after)});
  }
  return steps;
}

bool Graphs::replay(const std::vector<Launch>& launches) {
  if (launches.size() < kLeastLaunches) return false;
  std::vector<Step> steps = steps_of(launches);
  const auto known = std::find_if(latest_first_.begin(), latest_first_.end(),
                                  [&](const Graph& graph) { return graph.steps == steps; });
  if (known == latest_first_.end()) {
    if (latest_first_.size() >= kMostGraphs) {
      destroy(latest_first_.back());
      latest_first_.pop_back();
    }
    latest_first_.push_front({std::move(steps)});
    return false;
  }
  latest_first_.splice(latest_first_.begin(), latest_first_, known);
  known->instance ? update(*known, launches) : instantiate(*known, launches);
  driver_.call(driver_.launch_graph, known->instance, kDefaultStream);
  return true;
}

void Graphs::instantiate(Graph& graph, const std::vector<Launch>& launches) {
  destroy(graph);  // Whatever a failed attempt has left.
  graph.launches = launches;
  graph.nodes.resize(launches.size());
  driver_.call(driver_.create_graph, &graph.graph, 0u);
  for (size_t k = 0; k < launches.size(); ++k) {
    std::vector<void*> after;
    for (size_t earlier : graph.steps[k].after) after.push_back(graph.nodes[earlier]);
    const void* args;
    const KernelNode node = node_of(launches[k], &args);
    driver_.call(driver_.add_node, &graph.nodes[k], graph.graph, after.data(), after.size(), &node);
  }
  driver_.call(driver_.instantiate, &graph.instance, graph.graph, 0ull);
}

// An update does not reach the launches of the graph that are already queued.
void Graphs::update(Graph& graph, const std::vector<Launch>& launches) {
  for (size_t k = 0; k < launches.size(); ++k) {
    if (std::memcmp(launches[k].args, graph.launches[k].args, launches[k].bytes) == 0) continue;
    const void* args;
    const KernelNode node = node_of(launches[k], &args);
    driver_.call(driver_.update_node, graph.instance, graph.nodes[k], &node);
    graph.launches[k] = launches[k];
  }
}

void Graphs::destroy(Graph& graph) {
  if (graph.instance) driver_.call(driver_.destroy_instance, std::exchange(graph.instance, nullptr));
  if (graph.graph) driver_.call(driver_.destroy_graph, std::exchange(graph.graph, nullptr));
}

}  // namespace tapelaws::cuda
