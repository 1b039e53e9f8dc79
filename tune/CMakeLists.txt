loopwright_add_library(tune USES codegen schedule)
