// The default sweep of a table, and its model.
#include "python/core/options.h"
#include "tuner/data/table/preprocessing.h"
#include "tuner/data/table/table_file.h"
#include "tuner/study/predict.h"
#include "tuner/study/reader.h"
#include "tuner/study/study.h"

namespace hfta::python {
namespace {

Spelling table_spelling() {
  Spelling result = kKeywordSpelling;
  result.override = [](const std::string& change) { return "`" + change + "` in `settings`"; };
  result.command = [](const std::string& words) {
    return words.starts_with("run") ? "`hfta.tune_table`" : kKeywordSpelling.command(words);
  };
  return result;
}

// The model is empty if there is no winner.
std::pair<tuner::Outcome, std::optional<tuner::ModelSet>> tune_table(const std::string& table,
                                                                     const std::string& target,
                                                                     const std::vector<std::string>& overrides,
                                                                     const pybind11::dict& given,
                                                                     const pybind11::object& listener) {
  spelling = table_spelling();
  tuner::StudyOptions options = options_from(given);
  options.target = target;
  options.overrides = overrides;
  const auto restore = console_to(listener);
  const pybind11::gil_scoped_release no_gil;
  const tuner::Outcome outcome = tuner::Study::from_file(table, options).run();
  if (outcome.winner() == nullptr || outcome.ending == tuner::Ending::kInterrupted) return {outcome, std::nullopt};
  if (const std::string warning = outcome.baseline_warning(); !warning.empty()) tuner::say("warning: " + warning);
  return {outcome, tuner::StudyReader(options.database).weights(outcome.results.sweep.name, {}, {}).set};
}

using Predicted = std::pair<at::Tensor, storage::Metrics>;

Predicted predict_aloud(const pybind11::object& listener, const std::function<tuner::Predictions()>& predict) {
  spelling = table_spelling();
  const auto restore = console_to(listener);
  const pybind11::gil_scoped_release no_gil;
  const tuner::Predictions predictions = predict();
  return {predictions.values, predictions.scores};
}

Predicted predict_file(const tuner::ModelSet& set, const std::string& file, const pybind11::object& listener) {
  return predict_aloud(listener, [&] { return tuner::predict_file(set, file, {}, {}); });
}

Predicted predict_frame(const tuner::ModelSet& set, const std::string& csv, const std::vector<std::string>& overrides,
                        const pybind11::object& listener) {
  return predict_aloud(listener, [&] { return tuner::predict_csv(set, csv, "DataFrame", {.overrides = overrides}); });
}

}  // namespace

void bind_tables(pybind11::module_& module) {
  using tuner::ModelSet;
  const auto executable =
      pybind11::module_::import("os").attr("fsencode")(pybind11::module_::import("sys").attr("executable"));
  tuner::python_program = executable.cast<std::string>();
  pybind11::class_<ModelSet>(module, "ModelSet", pybind11::module_local())
      .def(pybind11::init([](const std::string& file) { return tuner::load_table_model(file); }))
      .def("to_bytes", [](const ModelSet& self) { return pybind11::bytes(tuner::to_safetensors(to_file(self))); })
      .def("classes",
           [](const ModelSet& self) { return tuner::stored_columns(self.preprocessing()).target.categories; })
      .def("has_header", [](const ModelSet& self) { return tuner::stored_columns(self.preprocessing()).has_header; })
      .def("predict_file", predict_file)
      .def("predict_frame", predict_frame);
  module.def("tune_table", tune_table);
}

}  // namespace hfta::python
