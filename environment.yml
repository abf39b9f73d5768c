# What the library and its C++ tests are built with. The compiler is the system's own.
channels:
  - conda-forge
dependencies:
  - cmake >=3.25
  - ninja
  - ccache
  - libprotobuf
  - onnxruntime-cpp >=1.24,<2 *cpu
  - libzip >=1.10
  - openssl >=3.3
  - yaml-cpp >=0.8
  - libhwy >=1.4,<2
  - cli11 >=2.5,<3
  - nlohmann_json >=3.11,<4
  - fmt >=11
  - xxhash >=0.8
  - simdutf >=8
  - re2
  - snappy >=1.2
  - libcrc32c
  - hdf5 >=1.14,<2 nompi*
  - libopenblas >=0.3.28 *pthreads*
  - gtest >=1.15
  - benchmark >=1.9
