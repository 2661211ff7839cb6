# Everything that building, testing and linting need. `./dev` installs it into build/env.
name: hfta-tune
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Tools
  - cxx-compiler=2.0
  - cmake=4.4
  - ninja=1.13
  - ccache=4.14
  - pip=26.2
  - scikit-build-core=1.1
  # Libraries. PyTorch brings LibTorch, and fixes the versions of fmt and pybind11.
  - pytorch=2.13.*=cpu_mkl*
  - fmt=12.1
  - pybind11=3.0
  - libhwy=1.4
  - yaml-cpp=0.8
  - libsqlite=3.54
  - nlohmann_json=3.12
  - cli11=2.7
  - zlib=1.3
  - libutf8proc=2.11
  - libiconv=1.18
  - libzip=1.12
  - libexif=0.6
  - libpng=1.6
  - libjpeg-turbo=3.2
  - cloudpickle=3.1
  # They read and write Parquet and xlsx.
  - pyarrow-core=25
  - libparquet=25
  - openpyxl=3.1
  # It carries plotly.js, which the build puts into the program for its reports.
  - plotly=7.1
  # Tests and the demo. scikit-learn carries the handwritten digits.
  - gtest=1.17
  - rapidcheck=2023.4.13
  - python=3.12
  - pytest=9.1
  - scikit-learn=1.9
  - safetensors=0.8  # For an example of the manual
  - torchvision=0.28.*=cpu*  # PyPI's does not load beside this PyTorch
  # The tuner that the benchmarks compare against
  - optuna=4
  # Linters
  - clang-tools=22.1
  - clangxx=22.1
  - ruff=0.16
  - mypy=1.20
