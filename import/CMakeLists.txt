loopwright_add_library(import USES ir)
