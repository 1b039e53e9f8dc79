loopwright_add_library(transforms USES schedule PRIVATE nlohmann_json::nlohmann_json)
