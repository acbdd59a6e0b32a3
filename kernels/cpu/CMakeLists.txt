find_package(hwy 1.0 REQUIRED GLOBAL)

# Only Highway's headers are used, so a built pack runs on a machine without libhwy.
add_library(mini_infer_simd INTERFACE)
target_include_directories(mini_infer_simd INTERFACE ${PROJECT_SOURCE_DIR})
target_include_directories(mini_infer_simd SYSTEM INTERFACE
  $<TARGET_PROPERTY:hwy::hwy,INTERFACE_INCLUDE_DIRECTORIES>)

# The assertions of its debug builds would call into that library.
target_compile_definitions(mini_infer_simd INTERFACE HWY_IS_DEBUG_BUILD=0)

# Three targets at most keep the build short, and all have a fixed width of four floats or more.
target_compile_definitions(mini_infer_simd INTERFACE
  "HWY_DISABLED_TARGETS=(HWY_SSE4|HWY_AVX3_DL|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_compile_options(mini_infer_simd INTERFACE -mssse3)
else()
  # Turns Highway's own dispatch off, for whose sake it would compile NEON with the AES extension.
  target_compile_definitions(mini_infer_simd INTERFACE TOOLCHAIN_MISS_SYS_AUXV_H)

  # That pass, which is off on x86, moves loads so far ahead that a tile's sums lose their registers.
  target_compile_options(mini_infer_simd INTERFACE $<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns>)
endif()

function(add_cpu_kernels name)
  add_library(${name} STATIC ${ARGN})
  target_link_libraries(${name} PUBLIC mini_infer_simd)
  set_target_properties(${name} PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
endfunction()

mini_infer_glob(sources ${CMAKE_CURRENT_SOURCE_DIR})
mini_infer_glob(basic_sources ${CMAKE_CURRENT_SOURCE_DIR}/basic)
mini_infer_glob(narrow_sources ${CMAKE_CURRENT_SOURCE_DIR}/narrow)
mini_infer_glob(extra_sources ${CMAKE_CURRENT_SOURCE_DIR}/extra)
mini_infer_glob(ml_sources ${CMAKE_CURRENT_SOURCE_DIR}/ml)
mini_infer_glob(detection_sources ${CMAKE_CURRENT_SOURCE_DIR}/detection)
list(REMOVE_ITEM sources
  ${basic_sources} ${detection_sources} ${extra_sources} ${ml_sources} ${narrow_sources})

add_cpu_kernels(mini_infer_cpu_kernels ${sources})
add_cpu_kernels(mini_infer_cpu_narrow_kernels ${narrow_sources})
target_link_libraries(mini_infer_cpu_narrow_kernels PUBLIC mini_infer_cpu_kernels)
add_cpu_kernels(mini_infer_cpu_basic_kernels ${basic_sources})

# Lets the compiler vectorise the loops that are written once for all types. No value changes.
target_compile_options(mini_infer_cpu_basic_kernels PRIVATE -fopenmp-simd -fno-trapping-math)

add_cpu_kernels(mini_infer_cpu_extra_kernels ${extra_sources})
target_link_libraries(mini_infer_cpu_extra_kernels
  PUBLIC mini_infer_cpu_basic_kernels mini_infer_cpu_kernels)
target_compile_options(mini_infer_cpu_extra_kernels PRIVATE -fopenmp-simd)
set_target_properties(mini_infer_cpu_extra_kernels PROPERTIES UNITY_BUILD ON)

add_cpu_kernels(mini_infer_cpu_ml_kernels ${ml_sources})
target_link_libraries(mini_infer_cpu_ml_kernels PUBLIC mini_infer_cpu_kernels)
target_compile_options(mini_infer_cpu_ml_kernels PUBLIC -fopenmp-simd)
set_target_properties(mini_infer_cpu_ml_kernels PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

add_cpu_kernels(mini_infer_cpu_detection_kernels ${detection_sources})
target_link_libraries(mini_infer_cpu_detection_kernels PUBLIC mini_infer_cpu_extra_kernels)
target_compile_options(mini_infer_cpu_detection_kernels PRIVATE -fopenmp-simd)
