# Classifies a whole folder in batches, and writes a line of JSON for each image.
# For your own: mini-infer run configs/lenet5_folder.yaml --input FOLDER
model: ../models/lenet5/lenet5.onnx

inputs:
  input:
    image: ../models/lenet5/samples/*.png
    mean: [0.286]
    std: [0.353]
batch: 32

outputs:
  logits:
    labels: ../models/lenet5/classes.txt
    softmax: true
    top: 3
    file: out/lenet5.jsonl
