# Turns texts into vectors. The model and its tokenizer come from the Hugging Face hub.
# For your own: mini-infer run configs/embed_minilm.yaml --input FILE -o vectors.jsonl
model: hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx
name: minilm
task: embed
pooling: mean
max_tokens: 256             # As in sentence-transformers. This copy of the model does not say so.

texts: texts/passages.txt
