// A counted reference to a row-major tensor on a device. Elements may be written only through the sole
// reference, so sharing an array is as good as copying it.
#pragma once

#include <utility>

#include "device.h"
#include "shape.h"

namespace tapelaws {

class Array {
 public:
  Array() = default;
  // The elements are not yet written.
  Array(Device& device, Dtype dtype, const Shape& shape);
  static Array from_host(Device& device, Dtype dtype, const Shape& shape, const void* elements);

  Array(const Array& other) : header_(other.header_) {
    if (header_) ++header_->references;
  }
  Array(Array&& other) noexcept : header_(std::exchange(other.header_, nullptr)) {}
  Array& operator=(Array other) noexcept {
    std::swap(header_, other.header_);
    return *this;
  }
  ~Array() {
    if (header_ && --header_->references == 0) destroy();
  }

  explicit operator bool() const { return header_ != nullptr; }
  bool is_sole_reference() const {
    return header_->references == 1 && (!header_->base || header_->base->references == 1);
  }

  // The header, and the first elements of a host array.
  void prefetch() const {
    for (size_t line = 0; line < 3; ++line)
      __builtin_prefetch(reinterpret_cast<const char*>(header_) + 64 * line);
  }

  Device& device() const { return *header_->device; }
  Dtype dtype() const { return header_->dtype; }
  const Shape& shape() const { return header_->shape; }
  Index elements() const { return header_->elements; }
  size_t bytes() const { return elements() * size_of(dtype()); }
  // Any maps that are waiting to read or write these elements run first: see chain.h.
  void* data() const {
    if (owner()->is_in_chain) run_chain();
    return header_->memory.address;
  }
  static void run_chain() noexcept;

  // A new array on the same device with the same dtype.
  Array sibling(const Shape& shape) const { return Array(device(), dtype(), shape); }
  // The same elements, in another shape that has as many.
  Array reshaped(const Shape& shape) const;
  // Only the device, dtype and shape.
  Array without_elements() const;
  bool has_elements() const { return elements() || !shape().elements(); }
  // This array if it is on `target` already, else a copy there.
  Array on(Device& target) const;
  void copy_to_host(void* elements) const;

 private:
  friend class Chain;

  struct Header {
    Index references;
    Header* base;  // The array whose elements these are, or null if they are its own.
    Device* device;
    Allocation memory;
    Index elements;
    Dtype dtype;
    bool is_in_chain;
    Shape shape;
  };

  Header* owner() const { return header_->base ? header_->base : header_; }
  static bool chain_keeps(Header* header) noexcept;
  static void free(Header* header) noexcept;
  void destroy() noexcept;

  Header* header_ = nullptr;
};

// Refuses `given` unless it has exactly the dtype and shape of `tensor`.
void require_fit(const char* what, const Array& given, const Array& tensor);

}  // namespace tapelaws
