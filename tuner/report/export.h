#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "storage/database.h"
#include "tuner/report/leaderboard.h"
#include "tuner/task/model_file.h"

namespace hfta::tuner {

struct Export {
  ModelSet set;
  std::string file_name;    // A default, with no folder.
  std::string description;  // Whose weights they are, for the user.

  // As a safetensors file.
  [[nodiscard]] std::string bytes() const { return to_safetensors(to_file(set)); }
};

// One run of a trial, or by default all its runs, with all that is needed to use them. With neither given, it is the
// sweep's ensemble if there is one, and otherwise the winner. Works while the sweep runs. Throws InputError if the
// weights were not kept.
[[nodiscard]] Export export_weights(const storage::Database& database, int64_t sweep_id, std::optional<int64_t> trial,
                                    std::optional<int64_t> run);

// That run, from its checkpoint in `folder`. Throws InputError if it has none, and CheckpointError if that is lost.
[[nodiscard]] TrainedModel model_of_run(const Leaderboard& leaderboard, const Standing& standing, int64_t run,
                                        const std::filesystem::path& folder);

}  // namespace hfta::tuner
