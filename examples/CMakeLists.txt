# Each source is a program that uses the library as its users do, and that fails if its result is
# wrong, so each is also a test.
file(GLOB sources CONFIGURE_DEPENDS *.cc)

# So are the C++ listings of a page, one after another.
function(add_listings page name)
  set(page ${PROJECT_SOURCE_DIR}/${page})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page})
  file(READ ${page} rest)
  while(rest MATCHES "```cpp\n([^`]*)```(.*)")
    string(APPEND program "${CMAKE_MATCH_1}")
    set(rest "${CMAKE_MATCH_2}")
  endwhile()
  file(CONFIGURE OUTPUT ${name}.cc CONTENT "${program}" @ONLY)
  set(sources ${sources} ${CMAKE_CURRENT_BINARY_DIR}/${name}.cc PARENT_SCOPE)
endfunction()
add_listings(README.md readme)
add_listings(docs/tutorial/matmul.md tutorial)
add_listings(docs/tutorial/attention.md attention_tutorial)

foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  loopwright_set_options(${name})
  target_link_libraries(${name} PRIVATE loopwright::loopwright)
  # The time of an example is that of the library and of its kernels.
  target_compile_options(${name} PRIVATE -O0)
  add_test(NAME example.${name} COMMAND ${name})
  # An example that needs the CUDA Toolkit exits with 77 where there is none.
  set_tests_properties(example.${name} PROPERTIES SKIP_RETURN_CODE 77)
endforeach()
