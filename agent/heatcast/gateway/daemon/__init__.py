"""Runs the daemon of `heatcast run`.

This process never loads numpy or onnxruntime; a short-lived worker does.
"""
