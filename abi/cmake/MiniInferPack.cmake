option(MINI_INFER_ASAN "Build packs with AddressSanitizer, and with the SDK's checks of indices" OFF)

# The `mini-infer` command sees that such a pack needs the sanitizer's library, and loads it first.
function(_mini_infer_add_asan name)
  target_compile_options(${name} PRIVATE
    "$<$<COMPILE_LANGUAGE:C,CXX>:-fsanitize=address;-fno-omit-frame-pointer;-g;-O1;-UNDEBUG>")
  target_link_options(${name} PRIVATE $<$<LINK_LANGUAGE:C,CXX>:-fsanitize=address>)

  # Clang links its library only when asked, and keeps it in a folder of its own.
  foreach(language CXX C)
    if(CMAKE_${language}_COMPILER_ID MATCHES Clang)
      execute_process(
        COMMAND ${CMAKE_${language}_COMPILER}
          -print-file-name=libclang_rt.asan-${CMAKE_SYSTEM_PROCESSOR}.so
        OUTPUT_VARIABLE library OUTPUT_STRIP_TRAILING_WHITESPACE)
      get_filename_component(folder ${library} DIRECTORY)
      target_link_options(${name} PRIVATE
        $<$<LINK_LANGUAGE:${language}>:-shared-libsan> LINKER:-rpath,${folder})
    endif()
  endforeach()
endfunction()

# mini_infer_add_pack(NAME SOURCE...) builds NAME.so, which exports the entry point and no more.
function(mini_infer_add_pack name)
  set(exports ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/pack.map)

  add_library(${name} MODULE ${ARGN})
  target_link_libraries(${name} PRIVATE MiniInfer::abi)
  target_link_options(${name} PRIVATE LINKER:--version-script=${exports} LINKER:--no-undefined
    LINKER:--build-id)
  set_target_properties(${name} PROPERTIES
    PREFIX ""
    LINK_DEPENDS ${exports}
    C_VISIBILITY_PRESET hidden
    CXX_VISIBILITY_PRESET hidden
    CUDA_VISIBILITY_PRESET hidden
    VISIBILITY_INLINES_HIDDEN ON)

  if(MINI_INFER_ASAN)
    _mini_infer_add_asan(${name})
  endif()
endfunction()

# mini_infer_add_triton_kernels(PACK NAME.py [HELPER.py...]) compiles the kernels of NAME.py into
# NAME.triton.h, for the pack's sources to include. A change to any of the files does it again.
function(mini_infer_add_triton_kernels pack source)
  set(MINI_INFER_TRITON_ARCHITECTURES 80 90 CACHE STRING "The GPUs that Triton compiles for")
  find_package(Python REQUIRED COMPONENTS Interpreter)

  set(compiler ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/compile_triton.py)
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${pack}_kernels)
  cmake_path(ABSOLUTE_PATH source)
  cmake_path(GET source STEM LAST_ONLY name)

  file(MAKE_DIRECTORY ${folder})
  add_custom_command(OUTPUT ${folder}/${name}.triton.h
    COMMAND Python::Interpreter ${compiler} ${source} ${folder}/${name}.triton.h
      ${MINI_INFER_TRITON_ARCHITECTURES}
    DEPENDS ${compiler} ${source} ${ARGN}
    COMMENT "Compiling the Triton kernels of ${name}.py"
    VERBATIM)
  target_sources(${pack} PRIVATE ${folder}/${name}.triton.h)
  target_include_directories(${pack} PRIVATE ${folder})
  target_link_libraries(${pack} PRIVATE ${CMAKE_DL_LIBS})
endfunction()
