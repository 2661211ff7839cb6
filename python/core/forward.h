#pragma once

#include <torch/csrc/utils/pybind.h>

namespace hfta::python {

// Adds what hfta.fuse needs.
void bind_forward(pybind11::module_& module);

}  // namespace hfta::python
