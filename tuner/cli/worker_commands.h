#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tuner/cli/run_commands.h"

namespace hfta::tuner {

// What RunFlags::pack wrote.
struct Parcel {
  OwnModel model;
  std::function<Dataset(const Sweep&)> data;
};
using ParcelReader = std::function<Parcel(const std::filesystem::path&)>;

// If the arguments are those with which a coordinator starts a worker or a Slurm job, is that, and returns its exit
// status. The flags give only the model and the program. A worker checks that its build, data and model are the
// coordinator's, and tells its crew of any failure.
[[nodiscard]] std::optional<int> worker_command(const std::vector<std::string>& words, const RunFlags& flags,
                                                const ParcelReader& read_parcel = {});

}  // namespace hfta::tuner
