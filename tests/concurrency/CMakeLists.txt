loopwright_add_tests(concurrency USES auto)
