name: scaled_leaky
op: ScaledLeaky
instances:
  - inputs:
      - h
    outputs:
      - y
    attributes:
      alpha: 0.25
      scale: 2.0
