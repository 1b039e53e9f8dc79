cmake_minimum_required(VERSION 3.25)
project(loopwright VERSION 0.1.0 DESCRIPTION "A loop-schedule compiler library" LANGUAGES CXX)

option(LOOPWRIGHT_BUILD_TESTS "Build the tests and examples" ${PROJECT_IS_TOP_LEVEL})
option(LOOPWRIGHT_BUILD_BENCHMARKS "Build the benchmarks, which need the peers" OFF)
option(LOOPWRIGHT_WERROR "Treat warnings as errors" OFF)
option(LOOPWRIGHT_USE_CUDA "Use the CUDA Toolkit if it is installed" ON)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
endif()

find_package(Threads REQUIRED)
find_package(absl CONFIG REQUIRED)
find_package(dlpack CONFIG REQUIRED)
find_package(fmt CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
if(LOOPWRIGHT_USE_CUDA)
  find_package(CUDAToolkit QUIET)
endif()
if(NOT CUDAToolkit_FOUND)
  message(STATUS "No CUDA Toolkit: everything works except compiling CUDA")
endif()

include(cmake/targets.cmake)

# Each folder may use only those before it.
set(LOOPWRIGHT_FOLDERS runtime sim ir arith schedule transforms codegen tune)
foreach(folder IN LISTS LOOPWRIGHT_FOLDERS ITEMS cli)
  if(EXISTS ${PROJECT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()

if(LOOPWRIGHT_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
