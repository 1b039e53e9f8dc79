# Each <name>_reader.cc is a libFuzzer target. Every build runs them on their seeds, as tests.
set(corpus ${PROJECT_BINARY_DIR}/corpus)
loopwright_add_program(reader_seeds SOURCES seeds.cc USES transforms schedule import)
loopwright_make_driver(reader_seeds)
add_test(NAME reader_seeds COMMAND reader_seeds ${corpus} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_tests_properties(reader_seeds PROPERTIES FIXTURES_SETUP corpus)

# Only libFuzzer links the mutator, but every build declares it so that it is linted.
add_library(reader_mutator OBJECT EXCLUDE_FROM_ALL mutator.cc)
loopwright_set_options(reader_mutator)
# Its own branches must not count as coverage.
target_compile_options(reader_mutator PRIVATE -O1 -fno-sanitize=all)

add_library(reader_entry OBJECT entry.cc)
loopwright_set_options(reader_entry)
target_link_libraries(reader_entry PRIVATE loopwright_runtime)
if("${CMAKE_CXX_FLAGS} ${CMAKE_CXX_FLAGS_DEBUG}" MATCHES "fuzzer-no-link")
  target_compile_definitions(reader_entry PRIVATE LOOPWRIGHT_HAS_LIBFUZZER)
  target_link_options(reader_entry INTERFACE -fsanitize=fuzzer)
  target_link_libraries(reader_entry INTERFACE $<TARGET_OBJECTS:reader_mutator> absl::strings)
  add_dependencies(reader_entry reader_mutator)
endif()

function(add_reader name folder)
  loopwright_add_program(${name}_reader SOURCES ${name}_reader.cc USES ${folder}
    PRIVATE reader_entry)
  loopwright_make_driver(${name}_reader)
  add_test(NAME ${name}_reader COMMAND ${name}_reader -runs=0 ${corpus}/${name}
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${name}_reader PROPERTIES FIXTURES_REQUIRED corpus)
endfunction()

add_reader(text ir)
add_reader(json ir)
add_reader(mlir import)
add_reader(schedule schedule)
add_reader(npy runtime)
add_reader(ptx sim)
