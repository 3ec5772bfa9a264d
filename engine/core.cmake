# The engine without Python: how its floats are compiled, its sources, and its CPU kernels.

if(NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
  message(FATAL_ERROR "tapelaws needs GCC or Clang: its CPU kernels use their vector extensions")
endif()
option(TAPELAWS_WERROR "Treat compiler warnings as errors" OFF)
option(TAPELAWS_SANITIZE "Build with AddressSanitizer and UBSan" OFF)
find_package(Threads REQUIRED)
set(native ${CMAKE_CURRENT_LIST_DIR}/native)

add_library(exact_floats INTERFACE)
target_compile_features(exact_floats INTERFACE cxx_std_17)
target_include_directories(exact_floats INTERFACE ${native} ${CMAKE_CURRENT_LIST_DIR}/tapelaws/engine)
target_link_libraries(exact_floats INTERFACE Threads::Threads)
# No trapping maths lets selects vectorise. It changes no value.
target_compile_options(exact_floats INTERFACE
  -fno-fast-math -ffp-contract=off -fno-math-errno -fno-trapping-math -fopenmp-simd
  -Wall -Wextra -Wno-psabi $<$<BOOL:${TAPELAWS_WERROR}>:-Werror>)
if(TAPELAWS_SANITIZE)
  target_compile_definitions(exact_floats INTERFACE TAPELAWS_SANITIZE _GLIBCXX_ASSERTIONS)
  target_compile_options(exact_floats INTERFACE -fsanitize=address,undefined -fno-sanitize-recover=all -O1 -g1)
  target_link_options(exact_floats INTERFACE -fsanitize=address,undefined)
endif()

file(GLOB core_sources CONFIGURE_DEPENDS ${native}/*.cpp ${native}/*/*.cpp)
list(FILTER core_sources EXCLUDE REGEX "/native/(cpu/kernels|python/[a-z_]+)[.]cpp$")

# The CPU kernels are compiled once for each instruction set, and chosen at run time.
add_library(cpu_kernels INTERFACE)
function(add_cpu_kernels isa vector_bytes)
  add_library(kernels_${isa} OBJECT ${native}/cpu/kernels.cpp)
  target_compile_definitions(kernels_${isa} PRIVATE
    TAPELAWS_KERNELS=${isa}_kernels TAPELAWS_VECTOR_BYTES=${vector_bytes})
  # GCC would turn short loops into calls to memcpy.
  target_compile_options(kernels_${isa} PRIVATE ${ARGN} $<$<CXX_COMPILER_ID:GNU>:-fno-tree-loop-distribute-patterns>)
  target_link_libraries(kernels_${isa} PRIVATE exact_floats)
  set_target_properties(kernels_${isa} PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
  target_sources(cpu_kernels INTERFACE $<TARGET_OBJECTS:kernels_${isa}>)
endfunction()

add_cpu_kernels(portable 16)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|amd64")
  add_cpu_kernels(avx2 32 -mavx2 -mfma)
  add_cpu_kernels(avx512 64 -mavx512f -mavx512dq -mavx512vl -mfma -mprefer-vector-width=512)
endif()
