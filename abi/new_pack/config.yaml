model: case/model.onnx
pack_dirs: [build]
inputs:
  x: case/test_data_set_0/input_0.pb
