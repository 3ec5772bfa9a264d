#include "python/convert.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/vector.h>

#include <cstring>
#include <memory>

#include "float_mode.h"
#include "python/exchange.h"
#include "refusal.h"

namespace tapelaws::python {
namespace {

nb::object python_helper(const char* name) {
  return nb::module_::import_("tapelaws.engine.inputs").attr(name);
}

// The memory of a contiguous NumPy array. It holds nothing for any other object.
class Buffer {
 public:
  explicit Buffer(nb::handle object) {
    // A subclass, such as a masked array, may mean more than its memory holds.
    const bool is_ndarray = std::strcmp(Py_TYPE(object.ptr())->tp_name, "numpy.ndarray") == 0;
    held_ = is_ndarray && PyObject_GetBuffer(object.ptr(), &view_, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT) == 0;
    if (!held_) PyErr_Clear();
  }
  Buffer(const Buffer&) = delete;
  ~Buffer() {
    if (held_) PyBuffer_Release(&view_);
  }

  bool holds_floats() const { return held_ && (is("f") || is("d")); }
  bool holds_integers() const {
    return held_ && view_.ndim == 1 && view_.itemsize == sizeof(Index) && (is("l") || is("q"));
  }

  std::vector<Index> integers() const {
    const Index* first = static_cast<const Index*>(view_.buf);
    return {first, first + view_.shape[0]};
  }

  Array copy_to(Device& device, const std::optional<std::vector<Index>>& extents) const {
    const Shape shape =
        Shape::holding(extents ? *extents : std::vector<Index>(view_.shape, view_.shape + view_.ndim),
                       view_.len / view_.itemsize);
    return Array::from_host(device, is("f") ? Dtype::float32 : Dtype::float64, shape, view_.buf);
  }

 private:
  bool is(const char* format) const { return std::strcmp(view_.format, format) == 0; }

  Py_buffer view_;
  bool held_;
};

}  // namespace

Array to_array(nb::handle value, Device& device, std::optional<Dtype> beside,
               const std::optional<std::vector<Index>>& shape) {
  if (const Buffer buffer{value}; buffer.holds_floats()) return buffer.copy_to(device, shape);
  const IeeeMode mode;
  const Dtype plain_dtype = beside.value_or(Dtype::float32);
  if (beside && PyFloat_Check(value.ptr())) {
    const double wide = PyFloat_AS_DOUBLE(value.ptr());
    const float narrow = wide;
    const void* element = plain_dtype == Dtype::float32 ? static_cast<const void*>(&narrow) : &wide;
    return Array::from_host(device, plain_dtype, {}, element);
  }
  if (device.name == "cuda" && nb::hasattr(value, "__dlpack_device__")) {
    const auto allocate = [&](const std::vector<Index>& extents, bool is_wide) {
      const Shape given = Shape::checked(extents);
      return DeviceArray{Array(device, is_wide ? Dtype::float64 : Dtype::float32,
                               shape ? Shape::holding(*shape, given.elements()) : given)};
    };
    const nb::object copy = exchange_helper("copied_on_gpu")(value, nb::cpp_function(allocate));
    if (!copy.is_none()) return nb::cast<DeviceArray>(copy).array;
  }
  const nb::object plain = python_helper("contiguous_floats")(value, name_of(plain_dtype));
  if (const Buffer buffer{plain}; buffer.holds_floats()) return buffer.copy_to(device, shape);
  refuse("DtypeMismatch", "this array does not expose its memory as float32 or float64");
}

Array fitted(const char* what, nb::handle given, const Parameter& parameter) {
  Array array = to_array(given, parameter.value.device(), parameter.value.dtype());
  require_fit(what, array, parameter.value);
  return array;
}

nb::object to_numpy(Array array) {
  if (!array) return nb::none();
  auto host = std::make_unique<Array>(array.device().is_host ? array : array.on(default_cpu()));
  const nb::capsule owner(host.get(), [](void* held) noexcept { delete static_cast<Array*>(held); });
  const Array& held = *host.release();
  const std::vector<size_t> shape(held.shape().begin(), held.shape().end());
  const auto dtype = held.dtype() == Dtype::float32 ? nb::dtype<float>() : nb::dtype<double>();
  return nb::ndarray<nb::numpy, nb::ro>(held.data(), shape.size(), shape.data(), owner, nullptr, dtype)
      .cast();
}

nb::object to_numpy_dtype(Dtype dtype) { return nb::module_::import_("numpy").attr("dtype")(name_of(dtype)); }

nb::tuple to_tuple(const Shape& shape) {
  return nb::tuple(nb::cast(std::vector<Index>(shape.begin(), shape.end())));
}

Index to_integer(nb::handle value, const char* what) {
  if (Index plain; PyLong_CheckExact(value.ptr()) && nb::try_cast(value, plain)) return plain;
  return nb::cast<Index>(python_helper("integer")(value, what));
}

std::vector<Index> to_integers(nb::handle value, const char* what) {
  if (const Buffer buffer{value}; buffer.holds_integers()) return buffer.integers();
  const bool is_sequence = PyTuple_CheckExact(value.ptr()) || PyList_CheckExact(value.ptr());
  if (std::vector<Index> plain; is_sequence && nb::try_cast(value, plain, false)) return plain;
  return nb::cast<std::vector<Index>>(python_helper("integers")(value, what));
}

}  // namespace tapelaws::python
