#pragma once

#include <string>
#include <vector>

#include "tuner/sweep/sweep.h"
#include "tuner/sweep/yaml/node.h"

namespace hfta::tuner {

// Reads the tree of a sweep file, or of stored settings without their `defaults`. `sweep` comes with the name to use if
// the tree has none, the defaults of parameters, and the place of the file. Throws InputError.
[[nodiscard]] Sweep read_settings(const Node& root, Sweep sweep);

// Reads the keys of a sweep file that search depends on, but for the seed and the metric. Those, the data and the
// defaults must be read already. Throws InputError.
void read_search(const Node& root, Sweep& sweep, Remarks& remarks);

// Reads `parameters` into the sweep's space, with its places and its epochs_parameter. The sweep's method, data and
// defaults must be read already. Throws InputError.
void read_space(const Node& parameters, Sweep& sweep, Remarks& remarks);

// Reads `try_first`, once the space is read. Throws InputError.
[[nodiscard]] std::vector<search::Params> read_try_first(const Node& node, const Sweep& sweep, Remarks& remarks);

// Reads the `data` section. Throws InputError.
[[nodiscard]] DataSettings read_data(const Node& node, uint64_t sweep_seed, Remarks& remarks);

// Throws InputError for keys of that section that mean nothing to the sweep's models.
void check_data_keys(const Node& node, const DataSettings& data);

// Writes the keys that only a table has, for stored settings.
void put_table_settings(const DataSettings& data, Node& section);

// Every model that a trial can have, each once.
[[nodiscard]] std::vector<std::string> models_of(const Sweep& sweep);

// Sets what the data is used for. Throws InputError if the models' scores could not be compared, or if the `layers`
// section and the parameters do not agree. `root` is the whole file.
void settle_models(const Node& root, Sweep& sweep);

// The same for a sweep with a model of its own, which learns from text if `data` has `tokens` or `context`.
void settle_own_model(const Node& root, Sweep& sweep, Remarks& remarks);

}  // namespace hfta::tuner
