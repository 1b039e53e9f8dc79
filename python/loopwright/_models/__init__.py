"""Whole models. PyTorch's and ONNX's operators are written with one small library of tensors."""
