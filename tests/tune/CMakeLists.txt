loopwright_add_tests(tune USES tune)
