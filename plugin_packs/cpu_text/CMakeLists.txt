find_package(Boost REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(re2 REQUIRED IMPORTED_TARGET re2)

add_stock_pack(cpu_text
  mini_infer_cpu_common mini_infer_cpu_extra_kernels Boost::headers PkgConfig::re2)
set_target_properties(cpu_text PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
