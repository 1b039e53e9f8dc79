loopwright_add_library(codegen USES sim transforms)
