# Finds objects with DETR. Export the model first, with `scripts/export-models detect`. Then:
# mini-infer run configs/detect_detr.yaml --input photos/ -o boxes.jsonl --set draw=drawn/
model: ../models/exported/detect/model.onnx
name: detr
task: detect
labels: ../models/exported/detect/config.json
min_score: 0.7

inputs:
  pixel_values:
    resize: 800             # The model leaves the size open, so a picture keeps its shape.
    max_side: 1333
    mean: [0.485, 0.456, 0.406]
    std: [0.229, 0.224, 0.225]
