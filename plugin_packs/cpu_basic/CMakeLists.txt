add_stock_pack(cpu_basic mini_infer_cpu_common mini_infer_fusion)

# Its loops are all in kernels/, so a short build matters more here than fast code.
set_target_properties(cpu_basic PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 6)
target_compile_options(cpu_basic PRIVATE $<$<CONFIG:Release>:-O1>)
