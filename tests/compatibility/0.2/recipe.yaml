steps:
  - dequantize
  - cast: {to: fp16}
