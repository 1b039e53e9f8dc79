# Each source is a program that uses the library as its users do, and that fails if its result is
# wrong, so each is also a test.
file(GLOB sources CONFIGURE_DEPENDS *.cc)

# So is the README's C++ listing.
set(readme ${PROJECT_SOURCE_DIR}/README.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${readme})
file(READ ${readme} text)
string(REGEX MATCH "```cpp\n([^`]*)```" listing "${text}")
file(CONFIGURE OUTPUT readme.cc CONTENT "${CMAKE_MATCH_1}" @ONLY)
list(APPEND sources ${CMAKE_CURRENT_BINARY_DIR}/readme.cc)

foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  loopwright_set_options(${name})
  target_link_libraries(${name} PRIVATE loopwright::loopwright)
  add_test(NAME example.${name} COMMAND ${name})
  # An example that needs the CUDA Toolkit exits with 77 where there is none.
  set_tests_properties(example.${name} PROPERTIES SKIP_RETURN_CODE 77)
endforeach()
