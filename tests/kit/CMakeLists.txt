# Single instructions, for a GPU and the simulator to run side by side. `./dev gpu-kit` takes
# gpu_probes to the GPU, and what it records there goes in recorded/, for kit_test to replay.
file(GLOB probe_sources CONFIGURE_DEPENDS probes/*.cc)
add_library(probes OBJECT ${probe_sources})
loopwright_set_options(probes)
loopwright_batch_sources(probes 12 ${probe_sources})
loopwright_make_driver(probes)
target_link_libraries(probes PUBLIC loopwright_sim absl::strings nlohmann_json::nlohmann_json)

loopwright_add_program(gpu_probes SOURCES main/gpu_probes.cc PRIVATE probes)
loopwright_make_driver(gpu_probes)
loopwright_add_tests(kit PRIVATE probes)
