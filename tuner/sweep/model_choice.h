#pragma once

#include <string>
#include <vector>

#include "tuner/sweep/sweep.h"
#include "tuner/sweep/yaml/node.h"

// What follows from the models of a sweep that has data.
namespace hfta::tuner {

// Every model that a trial can have, each once.
[[nodiscard]] std::vector<std::string> models_of(const Sweep& sweep);

// Sets what the data is used for. Throws InputError if the models' scores could not be compared, or if the `layers`
// section and the parameters do not agree. `root` is the whole file.
void settle_models(const Node& root, Sweep& sweep);

// The same for a sweep with a model of its own, which learns from text if `data` has `tokens` or `context`.
void settle_own_model(const Node& root, Sweep& sweep, Remarks& remarks);

}  // namespace hfta::tuner
