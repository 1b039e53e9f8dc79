loopwright_add_tests(ir USES ir PRIVATE absl::strings)
