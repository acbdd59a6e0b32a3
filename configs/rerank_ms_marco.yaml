# Scores how well a text answers a query.
# Export the model first, with `scripts/export-models rerank`.
model: ../models/exported/rerank/model.onnx
name: ms-marco
task: rerank

texts: texts/pairs.jsonl
