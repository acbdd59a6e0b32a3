add_stock_pack(microsoft_ops)

# It runs once, while a plan is built, so a short build matters more than fast code.
set_target_properties(microsoft_ops PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_compile_options(microsoft_ops PRIVATE $<$<CONFIG:Release>:-O1>)
