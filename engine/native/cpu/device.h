// The CPU as a device.
#pragma once

#include <string>
#include <vector>

#include "../device.h"

namespace tapelaws::cpu {

// Those that this processor can run, from the plainest up.
std::vector<std::string> instruction_sets();

// A thread is given no less than `grain` of work, counted in elements.
Device& make_device(const std::string& instruction_set, int threads, Index grain);

// Every extent at which a kernel of any instruction set changes its path.
std::vector<Index> kernel_edges();

}  // namespace tapelaws::cpu
