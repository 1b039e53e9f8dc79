# Each <name>_bench.cc is one program, which `./dev bench <name>` runs with no arguments.

find_library(ISL_LIBRARY isl REQUIRED)
loopwright_add_program(analyzer_bench SOURCES analyzer_bench.cc USES arith PRIVATE ${ISL_LIBRARY})
target_include_directories(analyzer_bench PRIVATE ${PROJECT_SOURCE_DIR}/tests)

loopwright_add_program(matmul_bench SOURCES matmul_bench.cc PRIVATE loopwright::loopwright)
loopwright_add_program(growth_bench SOURCES growth_bench.cc PRIVATE loopwright::loopwright)
loopwright_add_program(call_bench SOURCES call_bench.cc USES codegen)
loopwright_add_program(safety_bench SOURCES safety_bench.cc PRIVATE loopwright::loopwright)

loopwright_add_program(lowering_bench SOURCES lowering_bench.cc USES transforms)
target_include_directories(lowering_bench PRIVATE ${PROJECT_SOURCE_DIR}/tests)
loopwright_add_program(scratchpad_bench SOURCES scratchpad_bench.cc USES auto)
target_include_directories(scratchpad_bench PRIVATE ${PROJECT_SOURCE_DIR}/tests)
loopwright_add_program(sim_bench SOURCES sim_bench.cc USES auto)

loopwright_add_program(gpu_bench SOURCES gpu_bench.cc USES codegen PRIVATE loopwright::loopwright)
target_include_directories(gpu_bench PRIVATE ${PROJECT_SOURCE_DIR}/tests)
# This one is for `./dev gpu-kit`.
loopwright_add_program(gpu_times SOURCES gpu_times.cc USES codegen PRIVATE loopwright::loopwright)
target_include_directories(gpu_times PRIVATE ${PROJECT_SOURCE_DIR}/tests)

set(LOOPWRIGHT_PEERS_PYTHON ${PROJECT_SOURCE_DIR}/build/venv/peers/bin/python
  CACHE FILEPATH "A Python that has the packages of tools/requirements/peers.txt")
loopwright_add_program(cpu_bench SOURCES cpu_bench.cc PRIVATE loopwright::loopwright)
target_include_directories(cpu_bench PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_compile_definitions(cpu_bench PRIVATE LOOPWRIGHT_PEERS_PYTHON="${LOOPWRIGHT_PEERS_PYTHON}"
  LOOPWRIGHT_CPU_PEERS="${CMAKE_CURRENT_SOURCE_DIR}/cpu_peers.py")

loopwright_add_program(compile_bench SOURCES compile_bench.cc
  PRIVATE loopwright::loopwright absl::strings)
target_compile_definitions(compile_bench PRIVATE LOOPWRIGHT_PEERS_PYTHON="${LOOPWRIGHT_PEERS_PYTHON}"
  LOOPWRIGHT_ROOT="${PROJECT_SOURCE_DIR}" LOOPWRIGHT_COMMAND="$<TARGET_FILE:loopwright>")
add_dependencies(compile_bench loopwright)
