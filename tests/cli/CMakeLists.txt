loopwright_add_tests(cli USES ir PRIVATE nlohmann_json::nlohmann_json)
add_dependencies(cli_test loopwright)
target_compile_definitions(cli_test PRIVATE LOOPWRIGHT_COMMAND="$<TARGET_FILE:loopwright>")
