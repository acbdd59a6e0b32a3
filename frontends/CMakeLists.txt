# Everything that stands on the core. The library here is MiniInfer::host.
find_package(fmt REQUIRED)
find_package(Threads REQUIRED)
find_package(Protobuf REQUIRED)
find_package(yaml-cpp REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(file_formats REQUIRED IMPORTED_TARGET
  libexif libjpeg libpng libwebp libwebpdemux minizip)
find_path(STB_INCLUDE_DIR stb_image_resize.h PATH_SUFFIXES stb REQUIRED)

set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

# ONNX's classes, in our namespace: two copies under one name crash a process that also imports onnx.
mini_infer_find_wheel(onnx_folder onnx)
set(onnx_proto ${onnx_folder}/onnx-ml.proto)
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${onnx_proto})
file(READ ${onnx_proto} proto_text)
string(REPLACE "package onnx;" "package mini_infer.onnx;" proto_text "${proto_text}")
file(CONFIGURE OUTPUT ${generated}/mini_infer_onnx.proto CONTENT "@proto_text@" @ONLY)
add_custom_command(
  OUTPUT ${generated}/mini_infer_onnx.pb.cc ${generated}/mini_infer_onnx.pb.h
  COMMAND protobuf::protoc --cpp_out=lite:. mini_infer_onnx.proto
  WORKING_DIRECTORY ${generated}
  DEPENDS ${generated}/mini_infer_onnx.proto)

mini_infer_glob(front_sources importers config)
add_library(mini_infer SHARED ${front_sources} ${generated}/mini_infer_onnx.pb.cc)
add_library(MiniInfer::host ALIAS mini_infer)
target_compile_features(mini_infer PUBLIC cxx_std_20)
target_include_directories(mini_infer PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:include>)
target_include_directories(mini_infer SYSTEM PRIVATE ${generated} ${STB_INCLUDE_DIR})
target_link_libraries(mini_infer
  PUBLIC MiniInfer::core
  PRIVATE mini_infer_core_private protobuf::libprotobuf-lite ${YAML_CPP_LIBRARIES}
    nlohmann_json::nlohmann_json PkgConfig::file_formats)
mini_infer_export_symbols(mini_infer exports.map)
set_target_properties(mini_infer PROPERTIES EXPORT_NAME host INSTALL_RPATH $ORIGIN)

# Most of this runs once for a model, and optimising it fully would only lengthen the build.
# Images are decoded for every run, so those files keep the usual flags.
target_compile_options(mini_infer PRIVATE $<$<CONFIG:Release>:-Og>)
mini_infer_compile_by_folder(mini_infer importers config)
set_source_files_properties(
  importers/image.cpp importers/jpeg.cpp importers/jpeg_writer.cpp importers/picture.cpp
  importers/stb.c importers/webp.cpp
  PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O2>)

# Likewise the validator, whose files all read the same headers and so compile as one.
mini_infer_glob(validator_sources validator)
add_library(mini_infer_validator OBJECT ${validator_sources})
target_link_libraries(mini_infer_validator PRIVATE mini_infer_core_private ${CMAKE_DL_LIBS} rt)
target_compile_options(mini_infer_validator PRIVATE -Og)
set_target_properties(mini_infer_validator PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_link_libraries(mini_infer PRIVATE mini_infer_validator)

add_subdirectory(generation)
add_subdirectory(plan_file)
add_subdirectory(session)
target_link_libraries(mini_infer PRIVATE mini_infer_generation mini_infer_plan_file mini_infer_session)

install(TARGETS mini_infer EXPORT MiniInferTargets LIBRARY DESTINATION lib)
install(DIRECTORY include/ DESTINATION include)

add_subdirectory(cli)
add_subdirectory(python)
