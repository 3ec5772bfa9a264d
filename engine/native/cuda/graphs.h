// CUDA graph replay. A run of launches that comes again, at whatever addresses, becomes one graph launch, in
// which kernels that share no array may run side by side.
#pragma once

#include <list>
#include <vector>

#include "cuda/driver.h"
#include "cuda/launch.h"

namespace tapelaws::cuda {

class Graphs {
 public:
  explicit Graphs(const Driver& driver) : driver_(driver) {}

  // False if they are new or too few, and so for the caller to launch.
  bool replay(const std::vector<Launch>& launches);

 private:
  // What two runs must share to be one graph: each kernel, its grid, and the earlier launches it waits for.
  struct Step {
    void* kernel;
    unsigned blocks, threads;
    std::vector<size_t> after;

    bool operator==(const Step& other) const;
  };

  struct Graph {
    std::vector<Step> steps;
    // All of these are made when the steps come for the second time.
    void *graph = nullptr, *instance = nullptr;
    std::vector<void*> nodes = {};
    std::vector<Launch> launches = {};
  };

  static std::vector<Step> steps_of(const std::vector<Launch>& launches);
  void instantiate(Graph& graph, const std::vector<Launch>& launches);
  void update(Graph& graph, const std::vector<Launch>& launches);
  void destroy(Graph& graph);

  const Driver& driver_;
  std::list<Graph> latest_first_;
};

}  // namespace tapelaws::cuda
