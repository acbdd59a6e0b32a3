if(NOT MINI_INFER_PYTHON)
  return()
endif()

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
mini_infer_find_wheel(nanobind_folder nanobind)
find_package(nanobind CONFIG REQUIRED PATHS ${nanobind_folder}/cmake NO_DEFAULT_PATH)

# With this folder's parent on PYTHONPATH, the build is importable as a wheel would be.
set(package ${PROJECT_BINARY_DIR}/python/mini_infer)
file(MAKE_DIRECTORY ${package})
file(GLOB python_sources CONFIGURE_DEPENDS mini_infer/*.py mini_infer/*.pyi mini_infer/py.typed)
set(folders _stand_in server tasks)
list(TRANSFORM folders PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/mini_infer/)
list(APPEND folders ${PROJECT_BINARY_DIR}/bin)
foreach(path ${python_sources} ${folders})
  get_filename_component(name ${path} NAME)
  file(CREATE_LINK ${path} ${package}/${name} SYMBOLIC)
endforeach()

# The native command of this build hands over to the Python that the package was built for.
list(JOIN SANITIZED_PYTHON " " sanitizer_variables)
file(GENERATE OUTPUT ${PROJECT_BINARY_DIR}/python/interpreter
  CONTENT "#!/bin/sh
export PYTHONPATH=\"${PROJECT_BINARY_DIR}/python\${PYTHONPATH:+:$PYTHONPATH}\"
exec env ${sanitizer_variables} \"${Python_EXECUTABLE}\" \"$@\"
"
  FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ
    WORLD_EXECUTE)

mini_infer_glob(sources ${CMAKE_CURRENT_SOURCE_DIR})

# The stable ABI takes effect only where scripts/wheel asks for its component, above.
nanobind_add_module(mini_infer_python STABLE_ABI NB_SUPPRESS_WARNINGS NB_DOMAIN mini_infer
  ${sources})
mini_infer_compile_by_folder(mini_infer_python ${CMAKE_CURRENT_SOURCE_DIR} packs)
target_include_directories(mini_infer_python PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(mini_infer_python PRIVATE MINI_INFER_VERSION="${PROJECT_VERSION}")
target_link_libraries(mini_infer_python PRIVATE MiniInfer::host fmt::fmt)
set_target_properties(mini_infer_python PROPERTIES
  OUTPUT_NAME _core
  LIBRARY_OUTPUT_DIRECTORY ${package}
  INSTALL_RPATH $ORIGIN/lib)

add_library(mini_infer_command_library MODULE)
target_link_libraries(mini_infer_command_library PRIVATE mini_infer_command)
set_target_properties(mini_infer_command_library PROPERTIES
  OUTPUT_NAME command
  LIBRARY_OUTPUT_DIRECTORY ${package}
  INSTALL_RPATH $ORIGIN/lib)
add_dependencies(mini_infer_python mini_infer_command_library)

# In a wheel the package's folder is the prefix, and holds bin/, include/ and lib/ too.
if(SKBUILD)
  install(TARGETS mini_infer_python mini_infer_command_library LIBRARY DESTINATION .)
endif()
