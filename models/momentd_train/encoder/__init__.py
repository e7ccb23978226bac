"""The frozen SigLIP2 encoders, as weightless ONNX graphs."""
