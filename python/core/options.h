#pragma once

#include <c10/util/ScopeExit.h>

#include "common/spelling.h"
#include "python/core/bindings.h"
#include "tuner/base/console.h"
#include "tuner/study/options.h"

// What every call from Python tells the engine.
namespace hfta::python {

// As the arguments of hfta.tune.
extern const Spelling kKeywordSpelling;

// From hfta._tune.Options.for_engine, whose result must outlive these.
[[nodiscard]] tuner::StudyOptions options_from(const pybind11::dict& given);

// While the result exists, the listener hears each line and each status.
[[nodiscard]] inline auto console_to(const pybind11::object& listener) {
  tuner::redirect_console([&](std::string_view line, bool is_status) {
    const pybind11::gil_scoped_acquire gil;
    listener(pybind11::bytes(line), is_status);
  });
  return c10::make_scope_exit([] { tuner::redirect_console({}); });
}

}  // namespace hfta::python
