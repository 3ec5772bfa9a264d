// A GPU's default stream.
#pragma once

#include <utility>

#include "cuda/graphs.h"

namespace tapelaws::cuda {

class Stream {
 public:
  // `staging` is page-locked host memory, from which the GPU copies when it gets that far.
  Stream(Driver driver, char* staging, size_t staging_bytes)
      : driver_(driver), graphs_(driver_), staging_(staging), staging_bytes_(staging_bytes) {}

  void launch(const Launch& launch);

  // Queues a copy of the bytes as they are now. False if they are too many to stage.
  bool upload(void* to, const void* from, size_t bytes);

  // Holds back the later launches of `work` until its end, so that they may go as a graph.
  void as_one_run(const std::function<void()>& work);

  // Other threads and libraries may use the GPU while Python runs, so no launch may be held back then.
  template <class Python>
  auto around_python(Python python) {
    flush();
    const Holding paused(*this, false);
    return python();
  }

  // Calls `wait`, which outlasts all that is queued so far, and which other threads may interrupt.
  template <class Wait>
  void drain_by(Wait wait) {
    const size_t before = uploads_;
    around_python(wait);
    if (uploads_ == before) staged_ = 0;
  }

 private:
  class Holding {
   public:
    Holding(Stream& stream, bool holds) : holds_(stream.holds_), before_(std::exchange(holds_, holds)) {}
    ~Holding() { holds_ = before_; }

   private:
    bool& holds_;
    const bool before_;
  };

  void start(const Launch& launch);
  void flush();

  const Driver driver_;
  Graphs graphs_;
  bool holds_ = false;
  size_t launches_in_run_ = 0;
  std::vector<Launch> held_;
  char* const staging_;
  const size_t staging_bytes_;
  size_t staged_ = 0, uploads_ = 0;
};

}  // namespace tapelaws::cuda
