add_stock_pack(onnx_ops)
