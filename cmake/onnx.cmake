# The ONNX importer, or the calls that say that it is absent.
if(NOT TENLO_WITH_ONNX)
  tenlo_add_sources(frontend/onnx/absent)
  return()
endif()

set(generated ${PROJECT_BINARY_DIR}/generated)
set(schema frontend/onnx/schema)
file(MAKE_DIRECTORY ${generated})
add_custom_command(
  OUTPUT ${generated}/${schema}.pb-c.c ${generated}/${schema}.pb-c.h
  COMMAND ${TENLO_PROTOC_C} --c_out=${generated} ${schema}.proto
  DEPENDS ${PROJECT_SOURCE_DIR}/${schema}.proto
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
  VERBATIM)

# For the library, and for the tests that write models.
add_library(tenlo_onnx_schema INTERFACE IMPORTED)
target_include_directories(tenlo_onnx_schema INTERFACE ${generated} ${TENLO_PROTOBUF_C_INCLUDE})
target_link_libraries(tenlo_onnx_schema INTERFACE
  $<IF:$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>,${TENLO_PROTOBUF_C},${TENLO_PROTOBUF_C_SHARED}>)

tenlo_add_sources(frontend/onnx frontend/onnx/ops)
target_sources(tenlo PRIVATE ${generated}/${schema}.pb-c.c)
target_link_libraries(tenlo PRIVATE tenlo_onnx_schema)
