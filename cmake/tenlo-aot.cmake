# tenlo_add_model(NAME MODEL [EXTERNAL_WEIGHTS] [OPTIONS OPTION...] [DEPENDS FILE...])
#
# Compiles an ONNX model with `tenlo aot`, to which it passes the options, and makes NAME a target
# to link. The target's TENLO_WEIGHTS property is the path of the external weights.
function(tenlo_add_model name model)
  cmake_parse_arguments(PARSE_ARGV 2 arg EXTERNAL_WEIGHTS "" "OPTIONS;DEPENDS")
  if(arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "tenlo_add_model does not take ${arg_UNPARSED_ARGUMENTS}")
  endif()
  get_filename_component(model ${model} ABSOLUTE)
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/tenlo_models/${name})
  set(archive ${folder}/lib${name}.a)

  add_library(${name} INTERFACE)
  set(weights "")
  if(arg_EXTERNAL_WEIGHTS)
    set(weights ${folder}/${name}.weights)
    set_target_properties(${name} PROPERTIES TENLO_WEIGHTS ${weights})
    list(APPEND arg_OPTIONS --external-weights)
  endif()
  if(CMAKE_CROSSCOMPILING AND NOT arg_OPTIONS MATCHES "--arch|--device[;=]cuda")
    string(REPLACE x86_64 x86-64 arch ${CMAKE_SYSTEM_PROCESSOR})
    list(APPEND arg_OPTIONS --arch ${arch})
  endif()

  add_custom_command(OUTPUT ${archive} ${folder}/${name}.h ${weights}
    COMMAND $<TARGET_FILE:tenlo::cli> aot ${model} --name ${name} --out ${folder} --no-cache
            ${arg_OPTIONS}
    DEPENDS ${model} tenlo::cli ${arg_DEPENDS}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    COMMENT "Compiling the model ${name}" VERBATIM)
  add_custom_target(${name}_aot DEPENDS ${archive})
  add_dependencies(${name} ${name}_aot)
  target_include_directories(${name} INTERFACE ${folder})
  target_link_libraries(${name} INTERFACE ${archive} m -pthread ${CMAKE_DL_LIBS})
endfunction()
