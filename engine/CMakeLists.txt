cmake_minimum_required(VERSION 3.18...3.31)
project(tapelaws LANGUAGES NONE)

# A compiler only has to start. check_language would take a bad flag for a missing compiler, and hide the error.
separate_arguments(chosen NATIVE_COMMAND "$ENV{CXX}")
list(PREPEND chosen ${CMAKE_CXX_COMPILER})
if(chosen)
  list(GET chosen 0 candidates)
else()
  set(candidates c++ g++ clang++)
endif()
foreach(compiler IN LISTS candidates)
  execute_process(COMMAND ${compiler} --version RESULT_VARIABLE status OUTPUT_QUIET ERROR_QUIET)
  if(status EQUAL 0)
    break()
  endif()
endforeach()
if(NOT status EQUAL 0)
  message(WARNING "No C++ compiler was found (tried ${candidates}), so tapelaws is built without its engine")
  return()
endif()
enable_language(CXX)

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
