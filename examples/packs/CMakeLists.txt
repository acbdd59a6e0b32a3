# Each example is a project of its own. Here its find_package finds the targets of this build.
file(TOUCH ${CMAKE_FIND_PACKAGE_REDIRECTS_DIR}/MiniInferConfig.cmake)
set(WITH_CUDA ${MINI_INFER_HAS_CUDA})

# For a short build: light optimisation, and one GPU architecture, which later GPUs also run.
get_directory_property(options COMPILE_OPTIONS)
list(FILTER options EXCLUDE REGEX "code=sm_90a")
set_directory_properties(PROPERTIES COMPILE_OPTIONS "${options};$<$<COMPILE_LANGUAGE:CXX>:-O1>")

add_custom_target(example_packs)

file(GLOB projects CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(project ${projects})
  get_filename_component(folder ${project} DIRECTORY)
  get_filename_component(name ${folder} NAME)

  # A folder for each, since a run loads every pack in a folder that it is given.
  set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${name})
  add_subdirectory(${name})

  get_directory_property(packs DIRECTORY ${name} BUILDSYSTEM_TARGETS)
  add_dependencies(example_packs ${packs})
endforeach()
