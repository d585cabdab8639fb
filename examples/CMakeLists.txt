# Each example checks its own result, so each is also a test.
set(schedule_matmul_arguments 67)
foreach(name deep_and_wide views fusion custom_op matmul schedule_matmul targets stencil fit train)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} PRIVATE tenlo m ${CMAKE_DL_LIBS})
  add_test(NAME example_${name} COMMAND ${name} ${${name}_arguments})
  if(TENLO_WITH_LLVM)
    set_tests_properties(example_${name} PROPERTIES FAIL_REGULAR_EXPRESSION "Falling back")
  endif()
endforeach()

# The hand-written rival gets all that the C compiler can give it without changing its meaning.
target_compile_options(deep_and_wide PRIVATE -O3 -march=native -ffp-contract=fast)

# This one needs a pretrained model, so scripts/test-pretrained runs it.
add_executable(classify classify.c)
target_link_libraries(classify PRIVATE tenlo m)

# This one needs a voice, which scripts/compare-field downloads.
add_executable(speak speak.c)
target_link_libraries(speak PRIVATE tenlo m)

# tests/llama runs this one.
if(TENLO_WITH_PCRE2)
  add_executable(llama llama/formats.c llama/gguf.c llama/main.c llama/model.c
                               llama/tokenizer.c)
  target_include_directories(llama SYSTEM PRIVATE ${TENLO_PCRE2_INCLUDE})
  target_link_libraries(llama PRIVATE tenlo ${TENLO_PCRE2} m)
endif()

# tests/dist starts this one.
if(TENLO_WITH_MPI)
  add_executable(sharded_transformer sharded_transformer.c)
  target_link_libraries(sharded_transformer PRIVATE tenlo MPI::MPI_C m)
endif()
