"""The model that captions an event: SmolVLM2, as ONNX graphs over the publisher's weights."""
