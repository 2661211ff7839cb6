#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "storage/database.h"
#include "tuner/base/safetensors.h"

namespace hfta::tuner {

struct Export {
  TensorFile file;
  std::string bytes;        // Of that, as a safetensors file.
  std::string file_name;    // A default, with no folder.
  std::string description;  // Whose weights they are, for the user.
};

// The weights of one run of a trial, by default the winner, under the module's own names and with the metadata that is
// needed to use them. Works while the sweep runs. Throws InputError if they were not kept.
[[nodiscard]] Export export_weights(const storage::Database& database, int64_t sweep_id, std::optional<int64_t> trial,
                                    int64_t run);

}  // namespace hfta::tuner
