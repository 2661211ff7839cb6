#pragma once

#include "fused/core/errors.h"
#include "fused/core/random.h"
#include "fused/core/task.h"
#include "python/core/bindings.h"

// Calling Python from the engine's threads.
namespace hfta::python {

// A Python object that any thread may copy or drop.
using Held = std::shared_ptr<const pybind11::object>;

inline Held hold(pybind11::object object) {
  return {new pybind11::object(std::move(object)), [](const pybind11::object* held) {
            const pybind11::gil_scoped_acquire gil;
            delete held;
          }};
}

// With the GIL. Python's exceptions become `Error`.
template <typename Error = fused::ModelError, typename Work>
auto in_python(const Work& work) {
  const pybind11::gil_scoped_acquire gil;
  try {
    return work();
  } catch (const pybind11::error_already_set& error) {
    throw Error(describe(error));
  }
}

// Trials share Python's generators and globals. The lock of PyTorch's generator, which builds hold, guards those too.
// Take it before the GIL.
inline void with_shared_state_locked(const std::function<void()>& work) { fused::with_generator(c10::kCPU, 0, work); }

// Both of those, for work that gives a value.
template <typename Error = fused::ModelError, typename Work>
auto in_python_alone(const Work& work) {
  decltype(work()) result;
  with_shared_state_locked([&] { result = in_python<Error>(work); });
  return result;
}

// From a list of pairs, and to a dict.
inline std::vector<fused::NamedTensor> named_tensors(const pybind11::object& pairs) {
  std::vector<fused::NamedTensor> named;
  for (auto& [name, tensor] : pairs.cast<std::vector<std::pair<std::string, at::Tensor>>>()) {
    named.push_back({std::move(name), std::move(tensor)});
  }
  return named;
}

inline std::map<std::string, at::Tensor> by_name(std::span<const fused::NamedTensor> tensors) {
  std::map<std::string, at::Tensor> map;
  for (const auto& [name, tensor] : tensors) map[name] = tensor;
  return map;
}

}  // namespace hfta::python
