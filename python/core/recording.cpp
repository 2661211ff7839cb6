// What Python tells a recording of, and asks of it.
#include "fused/capture/record.h"
#include "fused/capture/recurrent.h"
#include "python/core/bindings.h"

namespace hfta::python {
namespace {

using Optionals = std::vector<std::optional<at::Tensor>>;

fused::Tensors without_nones(const Optionals& some) {
  fused::Tensors tensors;
  for (const std::optional<at::Tensor>& one : some) tensors.push_back(one.value_or(at::Tensor()));
  return tensors;
}

fused::Tensors record_gradients(const fused::Tensors& outputs, const fused::Tensors& inputs, const Optionals& given,
                                bool is_differentiable, const pybind11::object& compute) {
  return fused::record_gradients(outputs, inputs, without_nones(given), is_differentiable,
                                 [&] { return without_nones(compute().cast<Optionals>()); });
}

template <typename Answer>
Answer ask_of_stack(const char* question) {
  const pybind11::gil_scoped_acquire gil;
  return pybind11::module_::import("hfta._errors").attr(question)().cast<Answer>();
}

}  // namespace

void bind_recording(pybind11::module_& module) {
  fused::set_stack_reader({.place = [] { return ask_of_stack<std::string>("present_place"); },
                           .catches_errors = [] { return ask_of_stack<bool>("catches_errors"); }});
  module.def("is_recording", fused::is_recording);
  module.def("refuse_recording", fused::refuse_recording);
  module.def("note_host_read", fused::note_host_read);
  module.def("record_gradients", record_gradients);
  module.def("run_on_padded", fused::run_on_padded);
}

}  // namespace hfta::python
