// Compiled once for each instruction set. So nothing here may have external linkage but the table, and no
// template of the standard library may be used: the linker would pick one copy for all instruction sets.
#include "cpu/kernels.h"

#include "cpu/attention.h"
#include "cpu/channels.h"
#include "cpu/indexing.h"
#include "cpu/map.h"
#include "cpu/matmul.h"
#include "cpu/rows.h"
#include "cpu/sum.h"
#include "cpu/update.h"
#include "cpu/windows.h"

namespace tapelaws::cpu {
namespace {

template <class T, class Args, void (*kTask)(const Args&, Index, Workspace<T>)>
void run_tasks(const void* args, Range tasks, void* scratch, void* panels) {
  for (Index task = tasks.begin; task < tasks.end; ++task)
    kTask(*static_cast<const Args*>(args), task, {static_cast<T*>(scratch), panels});
}

template <class T>
constexpr TypedKernels typed_kernels() {
#define MAP(name, ...) map_elements<T, Map::name>,
#define FLAT_MAP(name, ...) map_flat<T, Map::name>,
#define ROWS(name) {map_rows<T, RowFunction::name, false>, map_rows<T, RowFunction::name, true>},
  return {
      {TAPELAWS_MAPS(MAP)},
      {TAPELAWS_MAPS(FLAT_MAP)},
      cast_elements<T>,
      {reduce_elements<T, Plus, false>, reduce_elements<T, Plus, true>, reduce_elements<T, Greatest, true>},
      {matmul_region<T, false>, matmul_region<T, true>},
      {TAPELAWS_ROW_FUNCTIONS(ROWS)},
      copy_elements<T>,
      copy_bands<T>,
      gather<T>,
      scatter_add<T>,
      at_targets<T>,
#define X(name) update_chunks<T, UpdateKernel::name>,
      {TAPELAWS_UPDATES(X)},
#undef X
#define X(name, Args) {run_tasks<T, Args, name<T, false>>, run_tasks<T, Args, name<T, true>>},
      {TAPELAWS_LAYERS(X)},
#undef X
      kVectorElements<T>,
      kTileRows,
      kTileColumns<T>};
#undef MAP
#undef FLAT_MAP
#undef ROWS
}

}  // namespace

const Kernels TAPELAWS_KERNELS = {typed_kernels<float>(), typed_kernels<double>()};

}  // namespace tapelaws::cpu
