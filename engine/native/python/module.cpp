#include "python/bindings.h"
#include "refusal.h"

namespace tapelaws::python {
namespace {

void raise_as(const char* kind, const char* message) {
  PyErr_SetString(nb::module_::import_("tapelaws.model.refusals").attr(kind).ptr(), message);
}

void translate(const std::exception_ptr& error, void*) {
  try {
    std::rethrow_exception(error);
  } catch (const Refusal& refusal) {
    raise_as(refusal.kind, refusal.what());
  } catch (const std::bad_alloc&) {
    raise_as("OutOfMemory", "out of memory");
  }
}

}  // namespace
}  // namespace tapelaws::python

NB_MODULE(_native, module) {
  using namespace tapelaws::python;
  nb::set_leak_warnings(false);  // Devices live as long as the process, on purpose.
  nb::register_exception_translator(translate);
  bind_devices(module);
  bind_device_array(module);
  bind_parameter(module);
  bind_tape(module);
  bind_optim(module);
}
