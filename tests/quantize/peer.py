"""ONNX Runtime's own quantizer."""

import logging

from onnxruntime import quantization


class Reader(quantization.CalibrationDataReader):
    def __init__(self, batches):
        self.batches = iter(batches)

    def get_next(self):
        return next(self.batches, None)


def quantize(source, output, kind, batches=(), **options):
    """`kind` is "dynamic", "QDQ" or "QOperator"."""
    logging.disable(logging.WARNING)
    if kind == "dynamic":
        quantization.quantize_dynamic(source, output, weight_type=quantization.QuantType.QUInt8)
        return
    usual = {"activation_type": quantization.QuantType.QUInt8, "per_channel": True}
    form = quantization.QuantFormat[kind]
    quantization.quantize_static(source, output, Reader(batches), form, **usual | options)
