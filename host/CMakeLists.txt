# The core knows no file format, so it needs neither protobuf nor yaml-cpp nor an image library.
find_package(Boost 1.74 REQUIRED)
find_package(fmt REQUIRED)
find_package(Threads REQUIRED)

set(folders core backends graph registry planner runtime)
mini_infer_glob(sources ${folders})
add_library(mini_infer_core SHARED ${sources})
add_library(MiniInfer::core ALIAS mini_infer_core)
mini_infer_compile_by_folder(mini_infer_core ${folders})
mini_infer_export_symbols(mini_infer_core exports.map)
target_link_options(mini_infer_core PRIVATE LINKER:-Bsymbolic-functions)

target_compile_features(mini_infer_core PUBLIC cxx_std_20)
target_compile_options(mini_infer_core PRIVATE $<$<CONFIG:Release>:-O1> -fno-semantic-interposition)
target_include_directories(mini_infer_core
  PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>
  PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(mini_infer_core PRIVATE
  BOOST_DLL_USE_STD_FS
  MINI_INFER_PACK_SUBDIR="${MINI_INFER_PACK_SUBDIR}")
target_link_libraries(mini_infer_core
  PUBLIC MiniInfer::abi
  PRIVATE Boost::headers fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(mini_infer_core PROPERTIES
  EXPORT_NAME core
  INSTALL_RPATH $ORIGIN
  VISIBILITY_INLINES_HIDDEN ON)

install(TARGETS mini_infer_core EXPORT MiniInferTargets LIBRARY DESTINATION lib)
install(DIRECTORY include/ DESTINATION include)

# For what is built together with the core, and may read its private headers.
add_library(mini_infer_core_private INTERFACE)
target_include_directories(mini_infer_core_private INTERFACE ${PROJECT_SOURCE_DIR})
target_link_libraries(mini_infer_core_private INTERFACE MiniInfer::core fmt::fmt)
