#pragma once

#include <map>

#include "tuner/data/core/split.h"
#include "tuner/data/dataset.h"

namespace hfta::tuner {

// Reads training rows again on the host, for data with random transforms. `keys` seed each row's transforms, and
// `pass_key` those of the whole pass.
using Rereader =
    std::function<Batch(const std::vector<int64_t>& rows, const std::vector<uint64_t>& keys, uint64_t pass_key)>;

// Data that a program has in memory. Each part has as many tensors, of the same types and shapes but for axis 0, which
// counts the part's rows. A batch has some rows of each, as they are, and the last is the target.
// Nobody may write to them. Throws InputError if they cannot be split as the settings ask.
// With `reread`, training takes its batches from that. A part may be in `loaders` instead, and is then described by
// the loader for `first_arguments`.
[[nodiscard]] Dataset dataset_of(const std::map<Origin, Batch>& parts, const DataSettings& settings,
                                 const Rereader& reread = {}, const std::map<Origin, LoaderOf>& loaders = {},
                                 const search::Params& first_arguments = {});

// All the rows of one part.
[[nodiscard]] Rows rows_of_tensors(Batch tensors, c10::Device device);

}  // namespace hfta::tuner
