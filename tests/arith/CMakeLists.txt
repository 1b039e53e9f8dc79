find_library(ISL_LIBRARY isl REQUIRED)
loopwright_add_tests(arith USES arith
  PRIVATE absl::flat_hash_map absl::inlined_vector ${ISL_LIBRARY})
