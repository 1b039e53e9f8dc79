loopwright_add_tests(runtime USES runtime)
