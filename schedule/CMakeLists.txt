loopwright_add_library(schedule USES arith PRIVATE nlohmann_json::nlohmann_json)
