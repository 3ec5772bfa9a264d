#include "python/exchange.h"

namespace tapelaws::python {

nb::object exchange_helper(const char* name) {
  return nb::module_::import_("tapelaws.engine.exchange").attr(name);
}

void bind_device_array(nb::module_& module) {
  nb::class_<DeviceArray> type(module, "DeviceArray");
  bind_as_array(type, [](const DeviceArray& self) { return self.array; });
  type.def_prop_ro("array", [](const DeviceArray& self) { return to_numpy(self.array); })
      .def_prop_ro("on_host", [](const DeviceArray& self) { return self.array.device().is_host; })
      .def_prop_ro("address",
                   [](const DeviceArray& self) { return reinterpret_cast<uintptr_t>(self.array.data()); });
}

}  // namespace tapelaws::python
