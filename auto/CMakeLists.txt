loopwright_add_library(auto USES codegen schedule)
