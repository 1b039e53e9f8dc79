loopwright_add_library(arith HOT USES ir)
