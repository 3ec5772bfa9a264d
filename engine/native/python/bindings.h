// The parts of the Python module.
#pragma once

#include <nanobind/nanobind.h>

#include "../device.h"

namespace tapelaws::python {

namespace nb = nanobind;

void bind_devices(nb::module_& module);
void bind_device_array(nb::module_& module);
void bind_parameter(nb::module_& module);
void bind_tape(nb::module_& module);
void bind_optim(nb::module_& module);

// The CPU as the environment configures it. Parameters start out there.
Device& default_cpu();

}  // namespace tapelaws::python
