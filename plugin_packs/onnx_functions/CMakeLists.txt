add_stock_pack(onnx_functions)

# It runs once, while a plan is built, so a short build matters more than fast code.
set_target_properties(onnx_functions PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_compile_options(onnx_functions PRIVATE $<$<CONFIG:Release>:-O1>)
