# What a build for CUDA adds to environment.yml. `./dev` installs both as one environment, but for that file's PyTorch,
# torchvision and pybind11: this PyTorch brings its own LibTorch and pybind11.
dependencies:
  # nvcc without a host compiler of its own, and the headers that LibTorch's include.
  - cuda-version=13.0
  - cuda-nvcc-impl
  - cuda-cudart-dev
  - libcublas-dev
  - libcusolver-dev
  - libcusparse-dev
  - pip:
      - torch==2.13.0  # The version in environment.yml. PyPI's wheel is for CUDA 13.0.
      - torchvision==0.28.0
