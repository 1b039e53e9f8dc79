if(NOT LOOPWRIGHT_BUILD_PYTHON)
  return()
endif()

find_package(Python REQUIRED COMPONENTS Interpreter)
set(LOOPWRIGHT_TEST_PYTHON ${Python_EXECUTABLE} CACHE FILEPATH "A Python that has pytest")
file(GLOB files CONFIGURE_DEPENDS test_*.py)
foreach(file IN LISTS files)
  string(REGEX REPLACE ".*/test_(.*)\\.py" "python.\\1" name ${file})
  add_test(NAME ${name} COMMAND ${LOOPWRIGHT_TEST_PYTHON} -B -m pytest -q ${file}
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  # pytest exits with 5 when a file skips itself.
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 5 TIMEOUT 600
    ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python)
endforeach()
