loopwright_add_library(transforms USES arith PRIVATE nlohmann_json::nlohmann_json)
