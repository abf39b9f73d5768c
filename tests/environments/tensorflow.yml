# TensorFlow and its peers, the oracles of tests/tensorflow. They need an older protobuf
# than the other tests' packages, and those tests show that the product works without them.
channels:
  - conda-forge
dependencies:
  - python 3.11.*
  - pip
  - pip:
      - pytest>=9
      - pytest-xdist>=3.6
      - tensorflow-cpu==2.19.*
      - tf-keras==2.19.*
      - tf2onnx>=1.17,<2
      - onnx==1.22.*
      - onnxruntime==1.24.*
