# The target that users link, and its installation and packages.

list(TRANSFORM LOOPWRIGHT_FOLDERS PREPEND loopwright_ OUTPUT_VARIABLE libraries)

add_library(loopwright_all INTERFACE)
add_library(loopwright::loopwright ALIAS loopwright_all)
set_target_properties(loopwright_all PROPERTIES EXPORT_NAME loopwright)
target_link_libraries(loopwright_all INTERFACE ${libraries})

# Users write <loopwright/...>, also where the library is their subproject and is not installed.
set(as_installed ${PROJECT_BINARY_DIR}/include)
file(MAKE_DIRECTORY ${as_installed}/loopwright)
foreach(entry IN LISTS LOOPWRIGHT_FOLDERS ITEMS loopwright.h)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${entry} ${as_installed}/loopwright/${entry} SYMBOLIC)
endforeach()
target_include_directories(loopwright_all INTERFACE $<BUILD_INTERFACE:${as_installed}>)

if(NOT LOOPWRIGHT_INSTALL)
  return()
endif()

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

install(TARGETS loopwright_all ${libraries} EXPORT loopwright-targets
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
if(TARGET loopwright)
  install(TARGETS loopwright)
endif()
install(FILES loopwright.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/loopwright)
foreach(folder IN LISTS LOOPWRIGHT_FOLDERS)
  file(GLOB headers CONFIGURE_DEPENDS ${folder}/*.h)
  install(FILES ${headers} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/loopwright/${folder})
endforeach()
install(FILES README.md CHANGELOG.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)

set(destination ${CMAKE_INSTALL_LIBDIR}/cmake/loopwright)
write_basic_package_version_file(${PROJECT_BINARY_DIR}/loopwright-config-version.cmake
  COMPATIBILITY AnyNewerVersion)
install(EXPORT loopwright-targets NAMESPACE loopwright:: DESTINATION ${destination})
install(FILES cmake/loopwright-config.cmake ${PROJECT_BINARY_DIR}/loopwright-config-version.cmake
  DESTINATION ${destination})

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ DEB)
  set(CPACK_PACKAGE_CONTACT "The Loopwright project")
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
  set(CPACK_DEBIAN_PACKAGE_DEPENDS
    "gcc | c-compiler, libc6-dev, libstdc++6, libabsl-dev, libfmt-dev")
  include(CPack)
endif()
