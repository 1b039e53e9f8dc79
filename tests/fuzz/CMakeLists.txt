# Each <name>_fuzz.cc is one program, whose default arguments are the long run of `./dev fuzz`.
loopwright_add_program(query_fuzz SOURCES query_fuzz.cc USES arith
  PRIVATE absl::strings Threads::Threads)
target_include_directories(query_fuzz PRIVATE ${PROJECT_SOURCE_DIR}/tests)
add_test(NAME query_fuzz COMMAND query_fuzz 4000)

loopwright_add_program(ptx_fuzz SOURCES ptx_fuzz.cc USES sim PRIVATE absl::strings)
add_test(NAME ptx_fuzz COMMAND ptx_fuzz 3000)
