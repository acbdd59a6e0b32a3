find_package(Boost 1.74 REQUIRED)
find_package(fmt REQUIRED)
find_package(Threads REQUIRED)

set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

# The core, up to the runtime. It knows no file format, so it needs neither protobuf nor yaml-cpp.
mini_infer_glob(core_sources core backends graph registry planner runtime)
add_library(mini_infer_core OBJECT ${core_sources})
target_include_directories(mini_infer_core PUBLIC include ${PROJECT_SOURCE_DIR})
target_compile_definitions(mini_infer_core PRIVATE
  BOOST_DLL_USE_STD_FS
  MINI_INFER_PACK_SUBDIR="${MINI_INFER_PACK_SUBDIR}")
target_link_libraries(mini_infer_core
  PUBLIC MiniInfer::abi fmt::fmt
  PRIVATE Boost::headers Threads::Threads ${CMAKE_DL_LIBS})
