# Gives the wheel's tenlo::tenlo (the shared library), tenlo::cli and tenlo_add_model.
include("${CMAKE_CURRENT_LIST_DIR}/tenlo-targets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/tenlo-aot.cmake")
