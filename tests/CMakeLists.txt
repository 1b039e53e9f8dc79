find_package(GTest CONFIG REQUIRED)
include(GoogleTest)
loopwright_precompile(test_headers OPTIONS -O0 USES GTest::gmock
  HEADERS filesystem random gmock/gmock.h gtest/gtest.h)

if(LOOPWRIGHT_USE_CUDA)
  find_package(CUDAToolkit QUIET)
endif()
set(LOOPWRIGHT_FOUND_CUDA ${CUDAToolkit_FOUND} CACHE INTERNAL "Read by ./dev")
if(NOT CUDAToolkit_FOUND)
  message(STATUS "No CUDA Toolkit: the tests that need it will be skipped")
endif()

string(REGEX MATCH sanitize LOOPWRIGHT_SANITIZED "${CMAKE_CXX_FLAGS} ${CMAKE_CXX_FLAGS_DEBUG}")

file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(list IN LISTS lists)
  cmake_path(GET list PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
