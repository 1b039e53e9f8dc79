loopwright_add_library(runtime HOT
  PRIVATE dlpack::dlpack Threads::Threads ${CMAKE_DL_LIBS})
