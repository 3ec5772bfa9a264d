#include "array.h"

#include <cstring>
#include <memory>

#include "host_memory.h"
#include "refusal.h"

namespace tapelaws {
namespace {

constexpr size_t kHeaderBytes = 2 * kCacheLine;

size_t block_bytes(const Device& device, size_t bytes) { return kHeaderBytes + (device.is_host ? bytes : 0); }

}  // namespace

Array::Array(Device& device, Dtype dtype, const Shape& shape) {
  static_assert(sizeof(Header) <= kHeaderBytes);
  const Index elements = shape.elements();
  const size_t bytes = elements * size_of(dtype);
  char* block = static_cast<char*>(host_allocate(block_bytes(device, bytes)));
  Allocation memory{device.is_host ? block + kHeaderBytes : nullptr, nullptr};
  try {
    if (!device.is_host && bytes) memory = device.allocate(bytes);
  } catch (...) {
    host_release(block, kHeaderBytes);
    throw;
  }
  header_ = new (block) Header{1, nullptr, &device, memory, elements, dtype, false, shape};
}

Array Array::reshaped(const Shape& shape) const {
  if (shape == this->shape()) return *this;
  Array view;
  Header* base = owner();
  view.header_ = new (host_allocate(kHeaderBytes))
      Header{1, base, &device(), base->memory, elements(), dtype(), false, shape};
  ++base->references;
  return view;
}

Array Array::without_elements() const {
  Array outline;
  outline.header_ =
      new (host_allocate(kHeaderBytes)) Header{1, nullptr, &device(), {}, 0, dtype(), false, shape()};
  return outline;
}

void Array::destroy() noexcept {
  if (header_->base) {
    Array base;
    base.header_ = header_->base;
    return host_release(header_, kHeaderBytes);
  }
  if (!header_->is_in_chain || !chain_keeps(header_)) free(header_);
}

void Array::free(Header* header) noexcept {
  if (header->memory.owner) header->device->release(header->memory.owner);
  host_release(header, block_bytes(*header->device, header->elements * size_of(header->dtype)));
}

Array Array::from_host(Device& device, Dtype dtype, const Shape& shape, const void* elements) {
  Array array(device, dtype, shape);
  if (array.elements() == 0) return array;
  if (device.is_host) {
    std::memcpy(array.data(), elements, array.bytes());
  } else {
    device.upload(array.header_->memory.owner, elements, array.bytes());
  }
  return array;
}

void Array::copy_to_host(void* elements) const {
  if (bytes() == 0) return;
  if (device().is_host) {
    std::memcpy(elements, data(), bytes());
  } else {
    device().download(header_->memory.owner, elements, bytes());
  }
}

Array Array::on(Device& target) const {
  if (!header_ || &target == &device()) return *this;
  if (device().is_host) return from_host(target, dtype(), shape(), data());
  if (target.is_host) {
    Array copy(target, dtype(), shape());
    copy_to_host(copy.data());
    return copy;
  }
  const std::unique_ptr<char[]> staged(new char[bytes()]);
  copy_to_host(staged.get());
  return from_host(target, dtype(), shape(), staged.get());
}

void require_fit(const char* what, const Array& given, const Array& tensor) {
  if (given.dtype() != tensor.dtype()) {
    refuse("DtypeMismatch", "a ", name_of(given.dtype()), " ", what, " does not fit a ",
           name_of(tensor.dtype()), " tensor");
  }
  if (given.shape() != tensor.shape()) {
    refuse("ShapeMismatch", "a ", what, " of shape ", given.shape(), " does not fit shape ", tensor.shape());
  }
}

}  // namespace tapelaws
