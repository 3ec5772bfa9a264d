cmake_minimum_required(VERSION 3.18...3.31)
project(digests LANGUAGES CXX)

include(../../engine/core.cmake)
add_library(core OBJECT ${core_sources})
target_link_libraries(core PUBLIC exact_floats)

add_executable(digests digests.cpp)
target_link_libraries(digests PRIVATE core cpu_kernels)

# The same with kernels that may contract, as compilers do by default on Arm. Its digests must differ.
add_executable(contracted EXCLUDE_FROM_ALL digests.cpp ${native}/cpu/kernels.cpp)
target_link_libraries(contracted PRIVATE core)
set_source_files_properties(${native}/cpu/kernels.cpp PROPERTIES
  COMPILE_OPTIONS $<$<STREQUAL:$<TARGET_PROPERTY:NAME>,contracted>:-ffp-contract=fast>)
target_compile_definitions(contracted PRIVATE TAPELAWS_KERNELS=portable_kernels TAPELAWS_VECTOR_BYTES=16)
