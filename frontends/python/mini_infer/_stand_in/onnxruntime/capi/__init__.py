"""The modules through which libraries reach ONNX Runtime's classes and exceptions."""
