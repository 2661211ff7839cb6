#include "python/core/bindings.h"

#include "fused/capture/hook.h"
#include "fused/capture/tracker.h"
#include "fused/forward.h"

namespace hfta::python {
namespace {

namespace py = pybind11;
using fused::FusedForward;
using Weights = std::vector<std::pair<std::string, at::Tensor>>;

FusedForward record_members(const std::vector<std::pair<py::object, Weights>>& given, const fused::Batch& inputs,
                            bool may_pack) {
  std::vector<FusedForward::Member> members;
  for (const auto& member : given) {
    members.push_back({.run = [&member](const fused::Batch& batch) {
      const py::gil_scoped_acquire gil;
      return member.first(batch).cast<std::vector<at::Tensor>>();
    }});
    for (const auto& [name, tensor] : member.second) members.back().weights.push_back({name, tensor});
  }
  const py::gil_scoped_release no_gil;
  return {members, inputs, members.at(0).weights.at(0).tensor.device(), may_pack};
}

}  // namespace

void bind_forward(py::module_& module) {
  py::register_local_exception<fused::Unfusable>(module, "Unfusable");
  py::class_<FusedForward>(module, "Forward")
      .def(py::init(&record_members))
      .def("draws", &FusedForward::draws)
      .def("backend", &FusedForward::backend)
      .def(
          "run",
          [](const FusedForward& forward, const fused::Batch& inputs, const std::vector<at::Tensor>& weights,
             const std::vector<int64_t>& seeds) { return forward.run(inputs, weights, seeds); },
          py::call_guard<py::gil_scoped_release>());
  module.def("call_with_draws", [](int64_t seed, c10::Device device, const py::object& function) {
    const fused::Hook hook(fused::pass_key(seed, 0, 0), device);
    return function();
  });
}

}  // namespace hfta::python
