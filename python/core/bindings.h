#pragma once

#include <torch/csrc/utils/pybind.h>

#include "tuner/study/options.h"

// The engine's view of hfta._model.Model, and Python's view of fused::FusedForward.
namespace hfta::python {

// Call it with the GIL. The result's code takes the GIL itself, from any thread, and throws fused::ModelError.
[[nodiscard]] tuner::OwnModel own_model_of(const pybind11::object& model);

// The same for its data.
[[nodiscard]] tuner::TensorData data_of(const pybind11::object& model);

// Gives the code the model's own optimizer.
void add_optimizer(tuner::ModelCode& code, const std::shared_ptr<const pybind11::object>& model);

// What Python's Model takes for a request.
[[nodiscard]] pybind11::object to_python(const tuner::ModelRequest& request);

// The exception's type and message, and then its traceback. Call it with the GIL.
[[nodiscard]] std::string describe(const pybind11::error_already_set& error);

// Adds what hfta.fuse needs.
void bind_recording(pybind11::module_& module);
void bind_tables(pybind11::module_& module);
void bind_forward(pybind11::module_& module);

}  // namespace hfta::python
