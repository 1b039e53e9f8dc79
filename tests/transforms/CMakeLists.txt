loopwright_add_tests(transforms USES transforms PRIVATE nlohmann_json::nlohmann_json)
