loopwright_add_tests(gpu USES auto)
