#pragma once

#include "fused/capture/outline.h"
#include "tuner/task/model_probe.h"

// Ties stored results to the user's code, by recording what that code does on a few rows.
namespace hfta::tuner {

// Stored as JSON, under these names, in OwnModel::fingerprint.
struct Fingerprint {
  std::map<int64_t, std::string> trials;   // A hash of what the code does in each, or "fails".
  std::map<int64_t, std::string> loaders;  // The fingerprints of some trials' loaders, if those take parameters.
  std::vector<std::string> measures;       // The loss and metrics of the first that works, before it trains.
  std::string source;
  int64_t rows = 0;
  bool may_branch = false;
  bool has_all_trials = false;  // Whether every trial's arguments are those of one of `trials`.

  [[nodiscard]] static Fingerprint parse(const std::string& text);
  [[nodiscard]] std::string text() const;

  // Throws InputError if one cannot be made.
  void add_loaders(const Sweep& sweep, const Fold& fold);

  // For one of `trials`. True too for code that never does the same twice.
  [[nodiscard]] bool matches_trial(const ModelProbe& probe, const search::Trial& trial, const Rows& data) const;
  [[nodiscard]] bool matches_source(const ModelProbe& probe) const;
};

// `trials` starts with one that works, whose outline is `first`.
[[nodiscard]] Fingerprint fingerprint_of(const ModelProbe& probe, const std::vector<search::Trial>& trials,
                                         const fused::Outline& first, const Rows& rows);

enum class CodeChange {
  kNone,
  kSource,     // It does the same as far as was tried, but its source differs, and there are ways that were not tried.
  kBehaviour,  // It does something else, or was edited where no try can tell.
  kData,       // The loaders of some trial give other batches.
};

// From the fingerprint of `stored` to the code of `wanted`.
[[nodiscard]] CodeChange compare_code(const Sweep& stored, const Sweep& wanted, const Dataset& dataset);
// The same for a table that is not at hand, on blank rows. Code that branches on its inputs is compared by its source.
[[nodiscard]] CodeChange compare_code(const Sweep& stored, const Sweep& wanted, const TaskShape& shape);

}  // namespace hfta::tuner
