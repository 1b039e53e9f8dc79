loopwright_add_library(auto USES codegen schedule)

# The search for a scratchpad's tiles would take most of the time of its tests.
if(CMAKE_BUILD_TYPE STREQUAL Debug)
  set_source_files_properties(scratchpad/group.cc scratchpad/layout.cc scratchpad/tiling_search.cc
    PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON SKIP_UNITY_BUILD_INCLUSION ON)
endif()
