# Classifies one sample image. Paths are relative to this file.
model: ../models/lenet5/lenet5.onnx
task: classify

inputs:
  input:
    image: ../models/lenet5/samples/sneaker.png
    mean: [0.286]
    std: [0.353]

outputs:
  logits:
    labels: ../models/lenet5/classes.txt
    softmax: true
    top: 3
