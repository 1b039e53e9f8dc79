loopwright_add_tests(import USES import auto)
