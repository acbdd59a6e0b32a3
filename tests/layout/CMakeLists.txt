# The core links with nothing that is built on top of it. test_rules.py reads what it needs.
add_library(core_alone MODULE)
target_link_libraries(core_alone PRIVATE mini_infer_core)
target_link_options(core_alone PRIVATE LINKER:--no-undefined)
set_target_properties(core_alone PROPERTIES
  LINKER_LANGUAGE CXX
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
