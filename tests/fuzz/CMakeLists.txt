# Each <name>_fuzz.cc is one program, whose default arguments are the long run of `./dev fuzz`.
loopwright_add_program(query_fuzz SOURCES query_fuzz.cc USES arith
  PRIVATE absl::strings Threads::Threads)
target_include_directories(query_fuzz PRIVATE ${PROJECT_SOURCE_DIR}/tests)
add_test(NAME query_fuzz COMMAND query_fuzz 4000)
