#include "python/core/options.h"

#include <fmt/format.h>

#include "tuner/base/error.h"
#include "tuner/base/numbers.h"

namespace hfta::python {

const Spelling kKeywordSpelling{
    .option = [](const std::string& name, const std::string& value) -> std::string {
      if (name == "target") return "a sweep with `data.path` and `data.target`";
      if (name == "refit") return "`refit()`";
      if (value.empty()) return "`" + name + "`";
      return name == "width" || name == "workers" ? name + "=" + value : fmt::format("{}={:?}", name, value);
    },
    .flag = [](const std::string& name) { return name + "=True"; },
    // hfta.tune takes no overrides, and only the name of a stored sweep can be changed without one.
    .override = [](const std::string& change) -> std::string {
      return change.starts_with("name=") ? "another `name` in the sweep" : "`hfta-tune run --set " + change + "`";
    },
    .command = [](const std::string& words) -> std::string {
      if (words == "resume") return "the same call";
      return words.starts_with("run") ? "`hfta.tune`" : Spelling().command(words);
    }};

tuner::StudyOptions options_from(const pybind11::dict& given) {
  tuner::StudyOptions options{
      .database = given["db"].cast<std::string>(),
      .extend = given["extend"].cast<bool>(),
      .retry_failed = given["retry_failed"].cast<bool>(),
      .replace = given["replace"].cast<bool>(),
      .run = {.device = given["device"].cast<std::string>(),
              .kernels = given["kernels"].cast<std::optional<std::string>>(),
              .width = given["width"].cast<std::optional<int64_t>>(),
              .threads = given["threads"].cast<std::optional<int64_t>>().value_or(tuner::available_cores()),
              .owns_process = false,
              .workers = given["workers"].cast<std::optional<int64_t>>().value_or(0),
              .executor = given["executor"].cast<std::string>()}};
  if (const auto memory = given["memory"].cast<std::optional<std::string>>().value_or("auto"); memory != "auto") {
    options.run.memory = tuner::byte_count(memory);
    if (!options.run.memory) {
      throw tuner::InputError("memory must be a number of bytes, or a size such as \"4GiB\", but it is \"" + memory +
                              "\".");
    }
  }
  if (given.contains("worker_command"))
    options.worker_command = given["worker_command"].cast<std::vector<std::string>>();
  if (!given.contains("write_payload")) return options;
  options.write_payload = [&given](const std::filesystem::path& file) {
    const pybind11::gil_scoped_acquire gil;
    given["write_payload"](pybind11::bytes(file.string()));
  };
  return options;
}

}  // namespace hfta::python
