cmake_minimum_required(VERSION 3.18...3.31)
project(tapelaws LANGUAGES CXX)

if(NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
  message(FATAL_ERROR "tapelaws needs GCC or Clang: its CPU kernels use their vector extensions")
endif()
option(TAPELAWS_WERROR "Treat compiler warnings as errors" OFF)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)
find_package(Threads REQUIRED)

add_library(exact_floats INTERFACE)
target_compile_features(exact_floats INTERFACE cxx_std_17)
target_include_directories(exact_floats INTERFACE native tapelaws/engine)
# No trapping maths lets selects vectorise. It changes no value.
target_compile_options(exact_floats INTERFACE
  -fno-fast-math -ffp-contract=off -fno-math-errno -fno-trapping-math -fopenmp-simd
  -Wall -Wextra -Wno-psabi $<$<BOOL:${TAPELAWS_WERROR}>:-Werror>)

file(GLOB sources CONFIGURE_DEPENDS native/*.cpp native/*/*.cpp)
list(FILTER sources EXCLUDE REGEX "/cpu/kernels.cpp$")
# Without NOMINSIZE, nanobind compiles with -Os.
nanobind_add_module(_native NOMINSIZE NB_SUPPRESS_WARNINGS ${sources})
target_link_libraries(_native PRIVATE exact_floats Threads::Threads)
if(CMAKE_BUILD_TYPE STREQUAL "Release")
  include(CheckIPOSupported)
  check_ipo_supported(RESULT can_inline_across_files)
  set_target_properties(_native PROPERTIES INTERPROCEDURAL_OPTIMIZATION ${can_inline_across_files})
endif()

# The CPU kernels are compiled once for each instruction set, and chosen at run time.
function(add_cpu_kernels isa vector_bytes)
  add_library(kernels_${isa} OBJECT native/cpu/kernels.cpp)
  target_compile_definitions(kernels_${isa} PRIVATE
    TAPELAWS_KERNELS=${isa}_kernels TAPELAWS_VECTOR_BYTES=${vector_bytes})
  # GCC would turn short loops into calls to memcpy.
  target_compile_options(kernels_${isa} PRIVATE ${ARGN} $<$<CXX_COMPILER_ID:GNU>:-fno-tree-loop-distribute-patterns>)
  target_link_libraries(kernels_${isa} PRIVATE exact_floats)
  set_target_properties(kernels_${isa} PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
  target_link_libraries(_native PRIVATE kernels_${isa})
endfunction()

add_cpu_kernels(portable 16)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|amd64")
  add_cpu_kernels(avx2 32 -mavx2 -mfma)
  add_cpu_kernels(avx512 64 -mavx512f -mavx512dq -mavx512vl -mfma -mprefer-vector-width=512)
endif()

# CUDA kernels are compiled at run time, and must agree with this module on their arguments.
set(arguments tapelaws/engine/kernels/arguments.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${arguments})
file(SHA256 ${CMAKE_CURRENT_SOURCE_DIR}/${arguments} arguments_hash)
set_source_files_properties(native/python/devices.cpp PROPERTIES
  COMPILE_DEFINITIONS TAPELAWS_ARGUMENTS_HASH="${arguments_hash}")

install(TARGETS _native LIBRARY DESTINATION tapelaws/engine)
