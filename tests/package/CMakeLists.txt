# add_package_test(<name> <script> <argument>...): a script exits with 77 where it lacks a tool.
function(add_package_test name script)
  add_test(NAME package.${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${ARGN})
  set_tests_properties(package.${name} PROPERTIES SKIP_RETURN_CODE 77 RESOURCE_LOCK installation)
endfunction()

if(LOOPWRIGHT_INSTALL AND PROJECT_IS_TOP_LEVEL)
  foreach(kind TGZ DEB)
    add_package_test(${kind}_serves_another_project use_package.sh ${kind} ${PROJECT_BINARY_DIR}
      ${CMAKE_CXX_COMPILER} "${CMAKE_CXX_FLAGS} ${CMAKE_CXX_FLAGS_DEBUG}")
  endforeach()
  add_package_test(each_header_stands_alone check_headers.sh ${PROJECT_BINARY_DIR}
    ${CMAKE_CXX_COMPILER})
endif()
add_package_test(subproject_leaves_its_parent_alone use_subproject.sh ${CMAKE_CXX_COMPILER}
  --configure-only)

# The same source in this build, so that it is linted too.
loopwright_add_program(consumer SOURCES consumer/main.cc PRIVATE loopwright::loopwright)
set_target_properties(consumer PROPERTIES EXCLUDE_FROM_ALL ON)
