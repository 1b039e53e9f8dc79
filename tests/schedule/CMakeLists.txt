loopwright_add_tests(schedule USES schedule)
