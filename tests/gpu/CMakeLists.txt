loopwright_add_tests(gpu USES codegen schedule)
