loopwright_add_library(ir USES runtime PRIVATE nlohmann_json::nlohmann_json)

# Tests spend their time in the interpreter, so it is optimized even in a Debug build.
if(CMAKE_BUILD_TYPE STREQUAL Debug)
  file(GLOB interpreter interpreter/*.cc)
  set_source_files_properties(${interpreter} PROPERTIES
    COMPILE_OPTIONS -O1 SKIP_PRECOMPILE_HEADERS ON)
endif()
