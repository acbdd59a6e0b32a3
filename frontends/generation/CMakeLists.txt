mini_infer_glob(sources ${CMAKE_CURRENT_SOURCE_DIR})
add_library(mini_infer_generation OBJECT ${sources})
target_link_libraries(mini_infer_generation
  PRIVATE mini_infer_core_private nlohmann_json::nlohmann_json)
target_include_directories(mini_infer_generation PRIVATE ../include)

# A token costs this code microseconds, and the model milliseconds.
target_compile_options(mini_infer_generation PRIVATE $<$<CONFIG:Release>:-O1>)
mini_infer_compile_by_folder(mini_infer_generation ${CMAKE_CURRENT_SOURCE_DIR})
