# Each <name>_fuzz.cc is one program, whose default arguments are the long run of `./dev fuzz`.
loopwright_add_program(query_fuzz SOURCES query_fuzz.cc USES arith
  PRIVATE absl::strings Threads::Threads)
target_include_directories(query_fuzz PRIVATE ${PROJECT_SOURCE_DIR}/tests)
add_test(NAME query_fuzz COMMAND query_fuzz 4000)

loopwright_add_program(ptx_fuzz SOURCES ptx_fuzz.cc USES sim PRIVATE absl::strings)
add_test(NAME ptx_fuzz COMMAND ptx_fuzz 3000)

file(GLOB schedule_fuzz_parts CONFIGURE_DEPENDS schedules/*.cc)
loopwright_add_program(schedule_fuzz SOURCES schedule_fuzz.cc ${schedule_fuzz_parts}
  PRIVATE loopwright::loopwright absl::strings GTest::gtest)
target_include_directories(schedule_fuzz PRIVATE ${PROJECT_SOURCE_DIR}/tests)
add_test(NAME schedule_fuzz COMMAND schedule_fuzz count=1500 cpu=50 sim=50)
add_test(NAME schedule_fuzz.notices_a_missing_check
  COMMAND schedule_fuzz count=1000 lowered=0 cpu=0 sim=0 failures=1 sabotage=1)

loopwright_add_program(gpu_fuzz SOURCES gpu_fuzz.cc USES codegen)
target_include_directories(gpu_fuzz PRIVATE ${PROJECT_SOURCE_DIR}/tests)
add_test(NAME gpu_fuzz COMMAND gpu_fuzz 12)
set_tests_properties(gpu_fuzz PROPERTIES SKIP_RETURN_CODE 77)
