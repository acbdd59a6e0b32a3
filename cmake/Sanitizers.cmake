# Builds everything with Clang's sanitizers, as the asan and tsan presets ask.
set(MINI_INFER_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined")
if(NOT MINI_INFER_SANITIZE)
  return()
endif()

add_compile_options(
  -O1 -gline-tables-only -fno-omit-frame-pointer
  -fsanitize=${MINI_INFER_SANITIZE} -fno-sanitize-recover=all)

# Checked loops are not vectorised, and Clang faults GCC's library for its own deprecated calls.
add_compile_options(-Wno-pass-failed -Wno-deprecated-declarations)
add_compile_definitions(_GLIBCXX_ASSERTIONS)

if(MINI_INFER_SANITIZE MATCHES thread)
  set(runtime tsan)
else()
  set(runtime asan)
endif()
execute_process(
  COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libclang_rt.${runtime}-${CMAKE_SYSTEM_PROCESSOR}.so
  OUTPUT_VARIABLE runtime_path OUTPUT_STRIP_TRAILING_WHITESPACE)
get_filename_component(runtime_folder ${runtime_path} DIRECTORY)

# One shared runtime serves the host, the packs, and a Python that preloads it.
add_link_options(-fsanitize=${MINI_INFER_SANITIZE} -shared-libsan LINKER:-rpath,${runtime_folder})

# The tests' Python is not built with the runtime, and does not free all that it allocates.
set(SANITIZED_PYTHON
  LD_PRELOAD=${runtime_path}
  MINI_INFER_SANITIZER=${runtime}
  ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1
  TSAN_OPTIONS=ignore_noninstrumented_modules=1:die_after_fork=0:allocator_may_return_null=1)
