# Programs that were written against a release, and in the folder of its number, files that it
# stored. Add to them, and never change them: a change that they do not survive breaks users.
loopwright_add_tests(compat PRIVATE loopwright::loopwright nlohmann_json::nlohmann_json)
add_test(NAME compat.command_keeps_its_flags
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/1.0/commands.sh $<TARGET_FILE:loopwright>)
