loopwright_add_library(runtime HOT
  PUBLIC dlpack::dlpack absl::function_ref
  PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
