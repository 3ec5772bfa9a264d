cmake_minimum_required(VERSION 3.18...3.31)
project(tapelaws LANGUAGES CXX)

include(core.cmake)
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

file(GLOB bindings CONFIGURE_DEPENDS native/python/*.cpp)
# Without NOMINSIZE, nanobind compiles with -Os.
nanobind_add_module(_native NOMINSIZE NB_SUPPRESS_WARNINGS ${core_sources} ${bindings})
target_link_libraries(_native PRIVATE exact_floats cpu_kernels)
if(CMAKE_BUILD_TYPE STREQUAL "Release")
  include(CheckIPOSupported)
  check_ipo_supported(RESULT can_inline_across_files)
  set_target_properties(_native PROPERTIES INTERPROCEDURAL_OPTIMIZATION ${can_inline_across_files})
endif()

# CUDA kernels are compiled at run time, and must agree with this module on their arguments.
set(arguments tapelaws/engine/kernels/arguments.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${arguments})
file(SHA256 ${CMAKE_CURRENT_SOURCE_DIR}/${arguments} arguments_hash)
set_source_files_properties(native/python/devices.cpp PROPERTIES
  COMPILE_DEFINITIONS TAPELAWS_ARGUMENTS_HASH="${arguments_hash}")

install(TARGETS _native LIBRARY DESTINATION tapelaws/engine)
