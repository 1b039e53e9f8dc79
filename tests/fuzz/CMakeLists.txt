# Each <name>_fuzz.cc is one program, whose default arguments are the long run of `./dev fuzz`.
loopwright_add_program(query_fuzz SOURCES query_fuzz.cc USES arith
  PRIVATE absl::strings Threads::Threads)
target_include_directories(query_fuzz PRIVATE ${PROJECT_SOURCE_DIR}/tests)
add_test(NAME query_fuzz COMMAND query_fuzz 4000)

loopwright_add_program(formats_fuzz SOURCES formats_fuzz.cc USES ir
  PRIVATE absl::strings nlohmann_json::nlohmann_json)
loopwright_make_driver(formats_fuzz)
add_test(NAME formats_fuzz COMMAND formats_fuzz 100)

loopwright_add_program(ptx_fuzz SOURCES ptx_fuzz.cc USES sim PRIVATE absl::strings)
loopwright_make_driver(ptx_fuzz)
add_test(NAME ptx_fuzz COMMAND ptx_fuzz 3000)

file(GLOB schedule_fuzz_parts CONFIGURE_DEPENDS schedules/*.cc)
loopwright_add_program(schedule_fuzz SOURCES schedule_fuzz.cc ${schedule_fuzz_parts}
  PRIVATE loopwright::loopwright absl::strings)
loopwright_make_driver(schedule_fuzz)
loopwright_batch_sources(schedule_fuzz 12 ${schedule_fuzz_parts})
add_test(NAME schedule_fuzz COMMAND schedule_fuzz count=1500 cpu=50 sim=50)
add_test(NAME schedule_fuzz.notices_a_missing_check
  COMMAND schedule_fuzz count=1000 lowered=0 cpu=0 sim=0 failures=1 sabotage=1)

file(GLOB program_fuzz_parts CONFIGURE_DEPENDS programs/*.cc)
loopwright_add_program(program_fuzz SOURCES program_fuzz.cc ${program_fuzz_parts} USES auto
  PRIVATE absl::strings)
loopwright_make_driver(program_fuzz)
loopwright_batch_sources(program_fuzz 12 ${program_fuzz_parts})
add_test(NAME program_fuzz COMMAND program_fuzz count=36)
add_test(NAME program_fuzz.exports COMMAND program_fuzz count=12 cpu=0 sim=0 export=1)
add_test(NAME program_fuzz.scratchpad COMMAND program_fuzz count=12 cpu=0 sim=0 spm=1)
add_test(NAME program_fuzz.respelled COMMAND program_fuzz count=24 respell=1)

loopwright_add_program(gpu_fuzz SOURCES gpu_fuzz.cc USES auto)
loopwright_make_driver(gpu_fuzz)
add_test(NAME gpu_fuzz COMMAND gpu_fuzz 12)
set_tests_properties(gpu_fuzz PROPERTIES SKIP_RETURN_CODE 77)

loopwright_add_program(memory_fuzz SOURCES memory_fuzz.cc USES codegen PRIVATE absl::strings)
loopwright_make_driver(memory_fuzz)
add_test(NAME memory_fuzz COMMAND memory_fuzz 80)
# Preloading GCC's sanitizer checks the generated code, and leaks, without a build of its own.
execute_process(COMMAND gcc -print-file-name=libasan.so
  OUTPUT_VARIABLE libasan OUTPUT_STRIP_TRAILING_WHITESPACE)
if(IS_ABSOLUTE "${libasan}" AND NOT "${CMAKE_CXX_FLAGS} ${CMAKE_CXX_FLAGS_DEBUG}" MATCHES "sanitize")
  set_tests_properties(memory_fuzz PROPERTIES ENVIRONMENT
    "LD_PRELOAD=${libasan} libstdc++.so.6;LOOPWRIGHT_CC=${CMAKE_CURRENT_SOURCE_DIR}/asan_cc")
endif()

add_subdirectory(readers)
