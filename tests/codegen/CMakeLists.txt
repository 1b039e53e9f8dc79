loopwright_add_tests(codegen USES codegen schedule)

# A machine with AVX-512 would otherwise never build the AVX2 kernels.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_test(NAME Vectors.WithAvx2 COMMAND codegen_test --gtest_filter=Edges.*:*VectorMath.*)
  set_tests_properties(Vectors.WithAvx2 PROPERTIES ENVIRONMENT LOOPWRIGHT_ISA=avx2)
endif()
