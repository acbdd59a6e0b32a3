"""The part of ONNX Runtime's tools that libraries need just to run a model."""
