#pragma once

#include "storage/database.h"
#include "tuner/study/options.h"
#include "tuner/train/machine.h"

// The steps that get a sweep's model, data and machine ready. They throw InputError.
namespace hfta::tuner {

void say_remarks(const std::vector<std::string>& notices, const std::vector<std::string>& warnings = {});

// The code of a stored sweep's model: the client's own, or that of the file which the sweep names.
[[nodiscard]] OwnModel find_model(const Sweep& sweep, const storage::Database& database, const StudyOptions& options);

// From the client's tensors if there are any, and otherwise from the sweep's data.path.
[[nodiscard]] Dataset load_data(const Sweep& sweep, const std::optional<TensorData>& tensors);

// Says what the data is, and checks that the sweep's task, metrics and models suit it.
void describe_and_check_data(const Sweep& sweep, const Dataset& dataset);

// As `claim_machine`, but a GPU of this process is first compared with the CPU. If it passes, this says how much memory
// it has and where the data lies. If not, `auto` takes the CPU with a warning, and a named GPU is an InputError.
[[nodiscard]] Machine claim_tested_machine(const RunOptions& options, const Dataset& dataset, const Sweep& sweep);

}  // namespace hfta::tuner
