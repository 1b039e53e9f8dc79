loopwright_add_library(ir USES runtime PRIVATE nlohmann_json::nlohmann_json)
