# Programs that use only what the manual shows, and in the folder of a release's number, files that
# it stored. A change that they do not survive breaks users.
loopwright_add_tests(compat PRIVATE loopwright::loopwright nlohmann_json::nlohmann_json)
add_test(NAME compat.command_keeps_its_flags
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/1.0/commands.sh $<TARGET_FILE:loopwright>)
