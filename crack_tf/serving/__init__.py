"""Exporting models for TF Serving, ONNX Runtime and LiteRT, and calling a served model."""

from crack_tf.inference.served_model import ServingError
from crack_tf.serving.client import Client
from crack_tf.serving.export import export
from crack_tf.serving.verification import ExportError

__all__ = ["Client", "ExportError", "ServingError", "export"]
