if(LOOPWRIGHT_INSTALL)
  add_test(NAME package.installed_copy_serves_another_project
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/use_installed.sh ${PROJECT_BINARY_DIR} ${CMAKE_CXX_COMPILER}
            "${CMAKE_CXX_FLAGS} ${CMAKE_CXX_FLAGS_DEBUG}")
endif()

# The same source in this build, so that it is linted too.
loopwright_add_program(consumer SOURCES consumer/main.cc PRIVATE loopwright::loopwright)
set_target_properties(consumer PROPERTIES EXCLUDE_FROM_ALL ON)
