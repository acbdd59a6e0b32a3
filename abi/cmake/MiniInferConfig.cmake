include(${CMAKE_CURRENT_LIST_DIR}/MiniInferTargets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/MiniInferPack.cmake)
