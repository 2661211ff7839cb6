# The conda package: the program, the C++ library and the Python package. docs/installing.md says how to build it.
context:
  version: 0.2.0

package:
  name: hfta-tune
  version: ${{ version }}

source:
  path: ..

build:
  script:
    - >
      cmake -S . -B out -G Ninja $CMAKE_ARGS -DCMAKE_INSTALL_PREFIX="$PREFIX" -DPython3_EXECUTABLE="$PYTHON"
      -DHFTA_BUILD_TESTS=OFF -DHFTA_CUDA=OFF -DHFTA_PYTHON=ON
    - cmake --build out --parallel "$CPU_COUNT" --target hfta-tune
    - cmake --install out
    - realpath --relative-to="$SP_DIR" "$PREFIX/lib/hfta/python" >"$SP_DIR/hfta.pth"

requirements:
  build:
    - ${{ compiler('c') }}
    - ${{ compiler('cxx') }}
    - ${{ stdlib('c') }}
    - cmake >=3.22
    - ninja
  host:
    - python
    - pytorch ${{ pytorch }}.* cpu*
    - libtorch ${{ pytorch }}.* cpu*
    - pybind11
    - fmt
    - libhwy >=1.1
    - yaml-cpp >=0.8
    - libsqlite
    - nlohmann_json >=3.11
    - cli11
    - zlib
    - libutf8proc
    - libiconv
    - libzip
    - libexif
    - libpng
    - libjpeg-turbo
    - plotly
  run:
    - python
    - numpy
    - cloudpickle
    - libparquet
    - openpyxl
    - pyarrow-core
    # find_package(hfta) looks for these too.
    - cli11
    - nlohmann_json
    - zlib

tests:
  - script:
      - hfta-tune --version | grep -F ${{ version }}
      - python -c "import hfta"

about:
  summary: Tunes a neural network's hyper-parameters by training many trials as one fused array
  license: MIT
  license_file: LICENSE
