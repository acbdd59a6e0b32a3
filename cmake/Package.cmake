# Makes find_package(MiniInfer) work, with an installed tree or the build folder as the prefix.
include(CMakePackageConfigHelpers)

set(package_dir lib/cmake/MiniInfer)
set(version_file ${PROJECT_BINARY_DIR}/${package_dir}/MiniInferConfigVersion.cmake)
write_basic_package_version_file(${version_file} COMPATIBILITY SameMajorVersion)

install(DIRECTORY abi/cmake/ DESTINATION ${package_dir})
install(FILES ${version_file} DESTINATION ${package_dir})
install(EXPORT MiniInferTargets NAMESPACE MiniInfer:: DESTINATION ${package_dir})

# What scripts/wheel ships beside the project's own files.
if(MINI_INFER_BUNDLE)
  install(DIRECTORY ${MINI_INFER_BUNDLE}/ DESTINATION .)
endif()

file(GLOB package_files CONFIGURE_DEPENDS abi/cmake/*)
foreach(path ${package_files})
  configure_file(${path} ${PROJECT_BINARY_DIR}/${package_dir}/ COPYONLY)
endforeach()
export(EXPORT MiniInferTargets NAMESPACE MiniInfer:: FILE ${package_dir}/MiniInferTargets.cmake)
