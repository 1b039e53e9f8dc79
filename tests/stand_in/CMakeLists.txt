# libcuda.so.1 and the CUDA runtime, over the simulator. A program that is built without a sanitizer
# could not load one that is built with it.
if(LOOPWRIGHT_SANITIZED)
  return()
endif()
add_library(stand_in SHARED driver.cc runtime.cc)
loopwright_set_options(stand_in)
target_compile_options(stand_in PRIVATE -O0)
target_link_libraries(stand_in PRIVATE loopwright_sim fmt::fmt)
# The program that loads it has its own copy of the library.
target_link_options(stand_in PRIVATE LINKER:-Bsymbolic,--exclude-libs=ALL)
set_target_properties(stand_in PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/stand_in)
