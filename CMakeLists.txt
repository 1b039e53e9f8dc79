cmake_minimum_required(VERSION 3.25)
file(STRINGS runtime/version.h numbers REGEX "^#define")
string(REGEX MATCHALL "[0-9]+" numbers "${numbers}")
list(JOIN numbers . version)
project(loopwright VERSION ${version} DESCRIPTION "A loop-schedule compiler library" LANGUAGES CXX)

option(LOOPWRIGHT_BUILD_COMMAND "Build the loopwright command" ${PROJECT_IS_TOP_LEVEL})
option(LOOPWRIGHT_BUILD_TESTS "Build the tests and examples" ${PROJECT_IS_TOP_LEVEL})
option(LOOPWRIGHT_BUILD_BENCHMARKS "Build the benchmarks, which need the peers" OFF)
option(LOOPWRIGHT_BUILD_PYTHON "Build the Python package, which needs nanobind" OFF)
option(LOOPWRIGHT_INSTALL "Add the rules of cmake --install" ${PROJECT_IS_TOP_LEVEL})
option(LOOPWRIGHT_BATCH_SOURCES "Compile the sources of a folder together, and headers ahead" ON)
option(LOOPWRIGHT_WERROR "Treat warnings as errors" OFF)
option(LOOPWRIGHT_USE_CUDA "Build the tests that need nvcc, if it is installed" ON)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
endif()

if(SKBUILD)
  include(cmake/wheel_dependencies.cmake)
endif()
find_package(Threads REQUIRED)
# A parent project may have brought its own copy of a dependency.
foreach(target absl::strings dlpack::dlpack fmt::fmt nlohmann_json::nlohmann_json)
  if(NOT TARGET ${target})
    string(REGEX REPLACE "::.*" "" package ${target})
    find_package(${package} CONFIG REQUIRED)
  endif()
endforeach()

include(cmake/targets.cmake)
loopwright_precompile(loopwright_headers USES absl::flat_hash_map
  HEADERS absl/container/flat_hash_map.h absl/container/flat_hash_set.h
          absl/container/inlined_vector.h absl/algorithm/container.h)

# Each folder may use only those before it; tools/layers.py checks the includes.
set(LOOPWRIGHT_FOLDERS runtime sim ir arith schedule transforms codegen auto import)
foreach(folder IN LISTS LOOPWRIGHT_FOLDERS)
  add_subdirectory(${folder})
endforeach()
if(LOOPWRIGHT_BUILD_COMMAND OR LOOPWRIGHT_BUILD_TESTS OR LOOPWRIGHT_BUILD_BENCHMARKS
   OR LOOPWRIGHT_BUILD_PYTHON)
  add_subdirectory(cli)
endif()
include(cmake/package.cmake)
if(LOOPWRIGHT_BUILD_PYTHON)
  add_subdirectory(python)
endif()

if(LOOPWRIGHT_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(examples)
endif()
if(LOOPWRIGHT_BUILD_BENCHMARKS)
  add_subdirectory(bench)
endif()
