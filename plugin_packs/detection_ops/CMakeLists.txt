add_stock_pack(detection_ops mini_infer_cpu_detection_kernels)

# The work is done in the kernels, so a short build matters more than fast code.
set_target_properties(detection_ops PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_compile_options(detection_ops PRIVATE $<$<CONFIG:Release>:-O1>)
