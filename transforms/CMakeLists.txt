loopwright_add_library(transforms USES arith)
