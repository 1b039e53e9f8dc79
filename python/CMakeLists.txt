# The Python package. It is put together in python/ of the build folder, where it can be imported.

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

set(package ${CMAKE_CURRENT_BINARY_DIR}/loopwright)
file(MAKE_DIRECTORY ${package}/bin)
file(GLOB modules CONFIGURE_DEPENDS loopwright/*.py loopwright/py.typed)
file(GLOB links ${package}/*.py)
file(REMOVE ${package}/py.typed ${links})
foreach(module IN LISTS modules)
  cmake_path(GET module FILENAME name)
  file(CREATE_LINK ${module} ${package}/${name} SYMBOLIC)
endforeach()
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/loopwright/_models ${package}/_models SYMBOLIC)
file(CREATE_LINK ${PROJECT_BINARY_DIR}/bin/loopwright ${package}/bin/loopwright SYMBOLIC)

# These are on the path of every call. They come first, so that the linker takes their copies of
# inline functions.
set(hot bindings/call.cc bindings/dlpack.cc bindings/gil.cc)
list(TRANSFORM hot PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
file(GLOB cold CONFIGURE_DEPENDS bindings/*.cc)
list(REMOVE_ITEM cold ${hot})
nanobind_add_module(_core NB_STATIC NB_SUPPRESS_WARNINGS NOMINSIZE NB_DOMAIN loopwright ${hot} ${cold})
loopwright_set_options(_core)
loopwright_batch_sources(_core 6 ${cold})
set_source_files_properties(${hot} PROPERTIES UNITY_GROUP hot)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
# Python's own types are hidden, and the library's, which hold them, are not.
target_compile_options(_core PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-attributes>)
target_link_libraries(_core PRIVATE loopwright::loopwright fmt::fmt dlpack::dlpack absl::inlined_vector)
target_link_options(_core PRIVATE LINKER:--exclude-libs,ALL)

set(stubs ${package}/_core.pyi ${package}/_primitives.pyi)
add_custom_command(OUTPUT ${stubs}
  COMMAND ${Python_EXECUTABLE} -B -m nanobind.stubgen --quiet --import . --module loopwright._core
          --pattern-file ${CMAKE_CURRENT_SOURCE_DIR}/stub_patterns.txt --output-file ${package}/_core.pyi
  COMMAND ${Python_EXECUTABLE} -B -c "from loopwright._table import stub; print(stub(), end='')"
          > ${package}/_primitives.pyi
  DEPENDS _core loopwright/_table.py stub_patterns.txt
  VERBATIM)
add_custom_target(python_package ALL DEPENDS ${stubs})
add_dependencies(python_package loopwright)

if(NOT SKBUILD)
  return()
endif()

# The wheel carries Abseil and fmt, since Debian has neither as an archive that a module can link.
# DT_RPATH, unlike DT_RUNPATH, also serves what those load.
set_target_properties(_core PROPERTIES INSTALL_RPATH $ORIGIN/lib)
set_target_properties(loopwright PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
foreach(target _core loopwright)
  target_link_options(${target} PRIVATE LINKER:--disable-new-dtags)
endforeach()
install(TARGETS _core loopwright
  LIBRARY DESTINATION loopwright RUNTIME DESTINATION loopwright/bin)
install(DIRECTORY loopwright/_models DESTINATION loopwright FILES_MATCHING PATTERN *.py)
install(FILES ${modules} ${stubs} DESTINATION loopwright)
install(CODE "set(binaries $<TARGET_FILE:_core> $<TARGET_FILE:loopwright>)")
install(SCRIPT bundle_libraries.cmake)
