loopwright_add_library(schedule USES arith PRIVATE nlohmann_json::nlohmann_json)

# Each source primitives/NAME.cc gives its declarations in declared_in_NAME(). This list of those
# functions fills the table, and keeps the linker from dropping them.
file(GLOB sources CONFIGURE_DEPENDS primitives/*.cc)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  string(APPEND declarations "std::vector<Primitive> declared_in_${name}();\n")
  string(APPEND functions "declared_in_${name}, ")
endforeach()
file(CONFIGURE OUTPUT primitive_sources.cc @ONLY CONTENT [[
#include <vector>
namespace loopwright { struct Primitive; }
namespace loopwright::primitives {
@declarations@
std::vector<std::vector<Primitive> (*)()> sources() { return {@functions@}; }
}
]])
target_sources(loopwright_schedule PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/primitive_sources.cc)
