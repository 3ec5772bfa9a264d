// On the host, maps of large arrays wait until something needs their elements. Those that have gathered by
// then run as one chain, a block at a time, and an array that has died meanwhile is never written to memory.
// Each element still goes through the same maps in the same order, so no bit changes.
#pragma once

#include "array.h"

namespace tapelaws {

// `args` has all but the addresses.
void join_chain(Map map, const MapArgs& args, const Array& out, const Array* const* inputs, int count);

}  // namespace tapelaws
