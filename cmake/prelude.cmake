# tenlo_embed(TARGET FILE...): for each file, the target can include NAME.inc, which lists its bytes
# and then a zero.
function(tenlo_embed target)
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/embedded)
  foreach(path IN LISTS ARGN)
    get_filename_component(name ${path} NAME)
    file(READ ${path} hex HEX)
    string(REGEX REPLACE "(..)" "0x\\1," bytes ${hex})
    file(CONFIGURE OUTPUT ${folder}/${name}.inc CONTENT "${bytes}0\n")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  endforeach()
  target_include_directories(${target} SYSTEM PRIVATE ${folder})
endfunction()

file(GLOB prelude CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/codegen/cuda/prelude/*.cuh)
tenlo_embed(tenlo ${prelude})
