// `data_of` of bindings.h, from hfta._data.Data.
#include "python/core/calls.h"
#include "tuner/base/error.h"

namespace hfta::python {
namespace {

tuner::Batch batch_at(const Held& stream, int64_t position) {
  try {
    // A batch that another array has read needs no lock, which the reader of the next one may hold for long.
    const auto kept = in_python([&] { return stream->attr("kept")(position).cast<std::optional<tuner::Batch>>(); });
    return kept ? *kept : in_python_alone([&] { return stream->attr("read")(position).cast<tuner::Batch>(); });
  } catch (const fused::ModelError& error) {
    throw tuner::LoaderError(std::string("a batch could not be read: ") + error.what());
  }
}

tuner::Loader open_loader(const Held& model, size_t part, const search::Params& arguments, const tuner::Sweep& sweep,
                          int64_t memory) {
  return in_python_alone<tuner::InputError>([&] {
    const Held stream = hold(model->attr("open_loader")(part, tuner::to_json(arguments), sweep.search.seed,
                                                        part == 0 ? sweep.steps_per_epoch.value_or(0) : 0, memory));
    return tuner::Loader{.steps_per_epoch = stream->attr("steps_per_epoch").cast<int64_t>(),
                         .shapes = stream->attr("shapes").cast<decltype(tuner::Loader::shapes)>(),
                         .sample = stream->attr("sample").cast<tuner::Batch>(),
                         .fingerprint = stream->attr("fingerprint").cast<std::string>(),
                         .at = std::bind_front(batch_at, stream)};
  });
}

}  // namespace

tuner::TensorData data_of(const pybind11::object& model) {
  const pybind11::object given = model.attr("data");
  tuner::TensorData data{.parts = given.attr("tensors").cast<decltype(data.parts)>()};
  if (!given.attr("reread").is_none()) {
    data.reread = [read = hold(given.attr("reread"))](const auto& rows, const auto& keys, uint64_t pass_key) {
      return in_python_alone([&] { return (*read)(rows, keys, pass_key).template cast<tuner::Batch>(); });
    };
  }
  for (const size_t part : given.attr("loaded_parts").cast<std::vector<size_t>>()) {
    data.loaders.at(part) = std::bind_front(open_loader, hold(model), part);
  }
  return data;
}

}  // namespace hfta::python
