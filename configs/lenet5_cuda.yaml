# Classifies the sample images on the GPU, in half precision.
model: ../models/lenet5/lenet5.onnx
device: cuda
precision: fp16
cpu_fallback: error

inputs:
  input:
    image: ../models/lenet5/samples/*.png
    mean: [0.286]
    std: [0.353]
batch: 5

outputs:
  logits:
    labels: ../models/lenet5/classes.txt
    softmax: true
    top: 1
