#pragma once

#include <map>

#include "tuner/data/dataset.h"
#include "tuner/data/origin.h"

namespace hfta::tuner {

// Reads some rows of the main part anew, on the host. Each row's draws come from its key, or from the pass's.
using Rereader =
    std::function<Batch(const std::vector<int64_t>& rows, const std::vector<uint64_t>& keys, uint64_t pass_key)>;

// Data that a program has in memory. Each part has as many tensors, of the same types and shapes but for axis 0, which
// counts the part's rows. A batch has some rows of each, as they are, and the last is the target.
// Nobody may write to them. Throws InputError if they cannot be split as the settings ask.
// With `reread`, training takes its batches from that.
[[nodiscard]] Dataset dataset_of(const std::map<Origin, Batch>& parts, const DataSettings& settings,
                                 const Rereader& reread = {});

}  // namespace hfta::tuner
