# Run when a wheel is installed: copies the Abseil and fmt that `binaries` load into the package.

cmake_minimum_required(VERSION 3.25)
file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${binaries} RESOLVED_DEPENDENCIES_VAR libraries
  PRE_INCLUDE_REGEXES "^lib(absl|fmt)" PRE_EXCLUDE_REGEXES ".")
set(folder $ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/loopwright/lib)
file(MAKE_DIRECTORY ${folder})
foreach(library IN LISTS libraries)
  # A wheel has no links, so each file takes the name that it is loaded by.
  cmake_path(GET library FILENAME name)
  file(REAL_PATH ${library} real)
  file(COPY_FILE ${real} ${folder}/${name})
  string(REGEX REPLACE "/lib/.*" "/share/doc" docs ${real})
  string(REGEX MATCH "^lib(absl|fmt)" package ${name})
  if(EXISTS ${docs}/${package}-dev/copyright)
    file(COPY_FILE ${docs}/${package}-dev/copyright ${folder}/${package}.copyright)
  endif()
endforeach()
