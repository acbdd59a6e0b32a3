find_package(Boost 1.74 REQUIRED)
find_package(fmt REQUIRED)
find_package(Threads REQUIRED)

set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

# Compiles each folder's C++ as one unit: most of a small file's time goes to the standard library.
function(compile_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  foreach(folder ${ARGN})
    file(GLOB sources ${folder}/*.cpp)
    get_filename_component(group ${folder} NAME)
    set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

# The core, up to the runtime. It knows no file format, so it needs neither protobuf nor yaml-cpp.
set(core_folders core backends graph registry planner runtime)
mini_infer_glob(core_sources ${core_folders})
add_library(mini_infer_core OBJECT ${core_sources})
compile_by_folder(mini_infer_core ${core_folders})
target_compile_options(mini_infer_core PRIVATE $<$<CONFIG:Release>:-O1>)
target_include_directories(mini_infer_core PUBLIC include ${PROJECT_SOURCE_DIR})
target_compile_definitions(mini_infer_core PRIVATE
  BOOST_DLL_USE_STD_FS
  MINI_INFER_PACK_SUBDIR="${MINI_INFER_PACK_SUBDIR}")
target_link_libraries(mini_infer_core
  PUBLIC MiniInfer::abi fmt::fmt
  PRIVATE Boost::headers Threads::Threads ${CMAKE_DL_LIBS})

find_package(Protobuf REQUIRED)
find_package(yaml-cpp REQUIRED)
find_path(STB_INCLUDE_DIR stb_image.h PATH_SUFFIXES stb REQUIRED)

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
  PUBLIC MiniInfer::abi
  PRIVATE mini_infer_core protobuf::libprotobuf-lite ${YAML_CPP_LIBRARIES})
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(mini_infer PRIVATE LINKER:--no-undefined LINKER:--version-script=${exports})
set_target_properties(mini_infer PROPERTIES
  EXPORT_NAME host
  INSTALL_RPATH $ORIGIN
  LINK_DEPENDS ${exports})

# Most of this runs once for a model, and optimising it fully would only lengthen the build.
# Images are decoded for every run, so those files keep the usual flags.
target_compile_options(mini_infer PRIVATE $<$<CONFIG:Release>:-Og>)
compile_by_folder(mini_infer importers config)
set_source_files_properties(importers/image.cpp importers/picture.cpp importers/stb.c
  PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O2>)

# Likewise the validator, whose files all read the same headers and so compile as one.
mini_infer_glob(validator_sources validator)
add_library(mini_infer_validator OBJECT ${validator_sources})
target_link_libraries(mini_infer_validator PRIVATE mini_infer_core)
target_compile_options(mini_infer_validator PRIVATE -Og)
set_target_properties(mini_infer_validator PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_link_libraries(mini_infer PRIVATE mini_infer_validator)

add_subdirectory(plan_file)
target_link_libraries(mini_infer PRIVATE mini_infer_plan_file)

install(TARGETS mini_infer EXPORT MiniInferTargets LIBRARY DESTINATION lib)
install(DIRECTORY include/ DESTINATION include)

add_subdirectory(cli)
add_subdirectory(python)
