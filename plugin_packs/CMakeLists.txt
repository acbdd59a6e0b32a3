add_custom_target(stock_packs)

# One of our packs: built as anyone's is, from the calling folder, into the installed pack folder.
function(add_stock_pack name)
  mini_infer_glob(sources ${CMAKE_CURRENT_SOURCE_DIR})
  mini_infer_add_pack(${name} ${sources})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_definitions(${name} PRIVATE MINI_INFER_VERSION="${PROJECT_VERSION}")
  target_link_libraries(${name} PRIVATE ${ARGN})
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${MINI_INFER_PACK_DIR})
  add_dependencies(stock_packs ${name})
  install(TARGETS ${name} LIBRARY DESTINATION ${MINI_INFER_PACK_SUBDIR})
endfunction()

file(GLOB packs CONFIGURE_DEPENDS common/*/CMakeLists.txt */CMakeLists.txt)
foreach(pack ${packs})
  get_filename_component(folder ${pack} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
