add_stock_pack(onnx_ops)
set_target_properties(onnx_ops PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 8)
