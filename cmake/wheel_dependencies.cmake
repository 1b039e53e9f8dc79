# `pip install` cannot install system packages. Where the libraries are missing and there is apt,
# their packages are unpacked in the build folder, which needs no root and changes nothing else.

set(packages libabsl-dev libfmt-dev nlohmann-json3-dev libdlpack-dev libcli11-dev)
set(unpacked ${PROJECT_BINARY_DIR}/dependencies)
list(APPEND CMAKE_PREFIX_PATH ${unpacked}/usr)

set(missing)
foreach(name absl fmt nlohmann_json dlpack CLI11)
  find_package(${name} CONFIG QUIET)
  if(NOT ${name}_FOUND)
    list(APPEND missing ${name})
  endif()
endforeach()
if(NOT missing)
  return()
endif()

list(JOIN missing ", " missing)
find_program(apt apt-get)
if(NOT apt)
  list(JOIN packages " " packages)
  message(FATAL_ERROR "Building Loopwright needs the development files of ${missing}. Install "
    "what your system has for Debian's ${packages}, or install a wheel.")
endif()

message(STATUS "No ${missing}: unpacking the system's packages in ${unpacked}")
set(downloads ${PROJECT_BINARY_DIR}/downloads)
file(MAKE_DIRECTORY ${downloads}/lists/partial)
set(apt_here ${apt} -qq -o Dir::State::Lists=${downloads}/lists -o Dir::Cache=${downloads})
execute_process(COMMAND ${apt_here} update COMMAND_ERROR_IS_FATAL ANY)
# The shared libraries are in packages whose names hold their versions.
foreach(library libabsl libfmt)
  list(APPEND packages "?and(?reverse-depends(?exact-name(${library}-dev)),?name(^${library}))")
endforeach()
execute_process(COMMAND ${apt_here} download ${packages}
  WORKING_DIRECTORY ${downloads} COMMAND_ERROR_IS_FATAL ANY)
file(GLOB archives ${downloads}/*.deb)
foreach(archive IN LISTS archives)
  execute_process(COMMAND dpkg-deb --extract ${archive} ${unpacked} COMMAND_ERROR_IS_FATAL ANY)
endforeach()
