find_package(CLI11 CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
loopwright_add_program(loopwright SOURCES ${sources} USES ${LOOPWRIGHT_FOLDERS}
  PRIVATE CLI11::CLI11 absl::strings nlohmann_json::nlohmann_json)
list(FILTER sources EXCLUDE REGEX "/main.cc$")
loopwright_batch_sources(loopwright 16 ${sources})
loopwright_reuse(loopwright loopwright_headers)
set_source_files_properties(main.cc PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)
