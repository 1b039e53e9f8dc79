loopwright_add_library(sim HOT USES runtime)
