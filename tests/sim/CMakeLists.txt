# `./dev triton` runs the tests of Triton's kernels, which it generates first, and `./dev cutlass`
# those of CUTLASS's.
loopwright_add_tests(sim EXCEPT Triton.*:Cutlass.* USES sim)

# NVIDIA's libraries take long to compile, so the build does it once. Each kernel file becomes
# NAME.ptx, and the quick ones also NAME_debug.ptx, which has real calls and generic addresses.
function(add_test_ptx source name architecture)
  set(ptx ${CMAKE_CURRENT_BINARY_DIR}/${name}.ptx)
  add_custom_command(OUTPUT ${ptx}
    COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -std=c++17 -arch=compute_${architecture} -ptx ${ARGN}
            kernels/${source}.cu -o ${ptx}
    DEPENDS kernels/${source}.cu kernels/formulas.h kernels/hopper_faults.h
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  target_sources(sim_test PRIVATE ${ptx})
endfunction()

if(CUDAToolkit_FOUND AND CUDAToolkit_NVCC_EXECUTABLE)
  foreach(source cub faults groups language tensor_cores)
    add_test_ptx(${source} ${source} 80 -lineinfo)
  endforeach()
  add_test_ptx(hopper hopper 90a -lineinfo)
  foreach(source faults language)
    add_test_ptx(${source} ${source}_debug 80 -G)
  endforeach()
  target_compile_definitions(sim_test PRIVATE PTX_FOLDER="${CMAKE_CURRENT_BINARY_DIR}")
endif()
