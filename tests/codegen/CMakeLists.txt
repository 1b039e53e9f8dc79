loopwright_add_tests(codegen USES codegen)
