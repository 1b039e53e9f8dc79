# The functions that define every target of the project, so that all share one set of flags.

# Gives `target` the project's language level, warnings and output folder.
function(loopwright_set_options target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  set_target_properties(${target} PROPERTIES
    CXX_EXTENSIONS OFF
    POSITION_INDEPENDENT_CODE ON
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_options(${target} PRIVATE
    -Wall -Wextra -Wshadow -Wimplicit-fallthrough
    # Nodes are built with designated initializers that leave the defaults out.
    -Wno-missing-field-initializers
    # GCC 12 reports these falsely inside std::string and std::optional.
    $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict -Wno-maybe-uninitialized -fno-semantic-interposition>
    # It merges the members of InlinedVectors of two sizes, and then reports their bounds.
    $<$<CXX_COMPILER_ID:GNU>:-fno-ipa-icf>
    # It would spend a tenth of its time collecting garbage, to save a few hundred megabytes.
    $<$<CXX_COMPILER_ID:GNU>:--param=ggc-min-heapsize=1000000>
    # The constant folder and the interpreter round after every operation.
    -ffp-contract=off
    # No path of the checkout gets into an object, so checkouts can share them.
    -fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=
    $<$<BOOL:${LOOPWRIGHT_WERROR}>:-Werror>)
endfunction()

# Compiles the sources of each folder together, at most `batch` at a time. Most of the time that a
# small source takes goes into the headers and templates that its neighbours share. So the names
# that are private to a source must differ within its folder.
function(loopwright_batch_sources target batch)
  if(NOT LOOPWRIGHT_BATCH_SOURCES)
    return()
  endif()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  # GCC takes a private type in an included source for one in a header.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
  foreach(source IN LISTS ARGN)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME folder)
    list(APPEND folders ${folder})
    list(APPEND in_${folder} ${source})
  endforeach()
  list(REMOVE_DUPLICATES folders)
  foreach(folder IN LISTS folders)
    list(LENGTH in_${folder} count)
    set(at 0)
    foreach(source IN LISTS in_${folder})
      math(EXPR group "${at} * ((${count} + ${batch} - 1) / ${batch}) / ${count}")
      set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${folder}_${group})
      math(EXPR at "${at} + 1")
    endforeach()
  endforeach()
endfunction()

# loopwright_precompile(<name> [OPTIONS <flag>...] [USES <lib>...] HEADERS <header>...)
# Parses other projects' headers once, for all the targets that are given to loopwright_reuse.
function(loopwright_precompile name)
  cmake_parse_arguments(ARG "" "" "OPTIONS;USES;HEADERS" ${ARGN})
  if(NOT LOOPWRIGHT_BATCH_SOURCES)
    return()
  endif()
  file(CONFIGURE OUTPUT ${name}.cc CONTENT "")
  add_library(${name} OBJECT EXCLUDE_FROM_ALL ${CMAKE_CURRENT_BINARY_DIR}/${name}.cc)
  loopwright_set_options(${name})
  target_compile_options(${name} PRIVATE ${ARG_OPTIONS})
  target_link_libraries(${name} PRIVATE fmt::fmt absl::strings ${ARG_USES})
  set(headers algorithm array bit cmath functional map memory mutex numeric optional set span string
    unordered_map unordered_set variant vector absl/strings/str_join.h fmt/core.h ${ARG_HEADERS})
  list(TRANSFORM headers REPLACE ".+" "<\\0>")
  target_precompile_headers(${name} PRIVATE ${headers})
endfunction()

# `target` must be compiled with the options of `precompiled`.
function(loopwright_reuse target precompiled)
  if(TARGET ${precompiled})
    target_precompile_headers(${target} REUSE_FROM ${precompiled})
    # A program would otherwise get -fPIE, which a header that was compiled with -fPIC does not serve.
    target_compile_options(${target} PRIVATE -fPIC)
  endif()
endfunction()

# loopwright_add_library(<folder> [HOT] [USES <folder>...] [PUBLIC <lib>...] [PRIVATE <lib>...])
# Makes loopwright_<folder> from every source below the current folder. HOT code is optimized even
# in a Debug build, where tests would otherwise spend their time in it.
function(loopwright_add_library name)
  cmake_parse_arguments(ARG "HOT" "" "USES;PUBLIC;PRIVATE" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
  set(target loopwright_${name})
  add_library(${target} STATIC ${sources})
  loopwright_set_options(${target})
  loopwright_batch_sources(${target} 16 ${sources})
  list(TRANSFORM ARG_USES PREPEND loopwright_)
  # These are headers that only our sources include, so an installed copy does not need them.
  list(TRANSFORM ARG_PRIVATE REPLACE "^(dlpack|nlohmann_json)::.*" "$<BUILD_INTERFACE:\\0>")
  target_link_libraries(${target}
    PUBLIC ${ARG_USES} ${ARG_PUBLIC}
    PRIVATE fmt::fmt absl::flat_hash_map absl::flat_hash_set absl::inlined_vector absl::int128
            absl::strings ${ARG_PRIVATE})
  if(ARG_HOT AND CMAKE_BUILD_TYPE STREQUAL Debug)
    target_compile_options(${target} PRIVATE -O1)
  else()
    loopwright_reuse(${target} loopwright_headers)
  endif()
endfunction()

# loopwright_add_program(<name> SOURCES <file>... [USES <folder>...] [PRIVATE <lib>...])
function(loopwright_add_program name)
  cmake_parse_arguments(ARG "" "" "SOURCES;USES;PRIVATE" ${ARGN})
  add_executable(${name} ${ARG_SOURCES})
  loopwright_set_options(${name})
  list(TRANSFORM ARG_USES PREPEND loopwright_)
  target_link_libraries(${name} PRIVATE ${ARG_USES} fmt::fmt ${ARG_PRIVATE})
endfunction()

# For code that only drives the library. Optimizing it would triple the time that it takes to
# compile. It includes helpers by their path below tests/, as in "support/errors.h".
function(loopwright_make_driver target)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_compile_options(${target} PRIVATE -O0)
  target_link_libraries(${target} PRIVATE fmt::fmt GTest::gmock)
  loopwright_reuse(${target} test_headers)
endfunction()

# loopwright_add_tests(<folder> [EXCEPT <pattern>] [USES <folder>...] [PRIVATE <lib>...])
# Makes the binary <folder>_test from the sources of the current folder. ctest runs all its tests
# but those that match the pattern.
function(loopwright_add_tests name)
  cmake_parse_arguments(ARG "" "EXCEPT" "USES;PRIVATE" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS *.cc)
  set(target ${name}_test)
  loopwright_add_program(${target} SOURCES ${sources} USES ${ARG_USES}
    PRIVATE GTest::gtest_main ${ARG_PRIVATE})
  loopwright_batch_sources(${target} 12 ${sources})
  loopwright_make_driver(${target})
  gtest_discover_tests(${target} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
    TEST_FILTER "*-${ARG_EXCEPT}"
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} PROPERTIES TIMEOUT 600)
endfunction()
