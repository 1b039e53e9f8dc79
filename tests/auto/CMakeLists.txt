loopwright_add_tests(auto USES auto)

# A machine with AVX-512 would otherwise never build the AVX2 kernels.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_test(NAME AutoSchedule.WithAvx2 COMMAND auto_test --gtest_filter=*AtFixedSizes*:*AtEverySize/matmul)
  set_tests_properties(AutoSchedule.WithAvx2 PROPERTIES ENVIRONMENT LOOPWRIGHT_ISA=avx2)
endif()
