#include "tuner/coordinate/training_stats.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "common/spelling.h"
#include "fused/fuser.h"
#include "tuner/base/console.h"
#include "tuner/base/numbers.h"

namespace hfta::tuner {

void TrainingStats::note_usage(int64_t array_width, const storage::Usage& array_usage) {
  width = std::max(width, array_width);
  usage = {.throughput = std::max(usage.throughput, array_usage.throughput),
           .peak_bytes = std::max(usage.peak_bytes, array_usage.peak_bytes),
           .utilisation = std::max(usage.utilisation, array_usage.utilisation)};
}

std::string fusion_text(const RunsByBackend& runs, int64_t arrays) {
  int64_t all = 0;
  std::vector<std::string> parts;
  for (const auto& [backend, count] : runs) {
    all += count;
    parts.push_back(fmt::format("{} {}{}", count, backend == fused::kUnfused ? "" : "on ", backend));
  }
  return fmt::format("{}, {:.1f} to an array: {}", counted(all, "run"),
                     static_cast<double>(all) / static_cast<double>(arrays), fmt::join(parts, ", "));
}

std::string stats_text(const TrainingStats& stats, c10::Device device, int64_t threads, double seconds) {
  std::string text = fmt::format("Trained {} in {}{} in {}. Training and validation used {:.1f}% of the time{}.",
                                 counted(stats.epochs, "epoch"), counted(stats.arrays, "array"),
                                 device.is_cpu() ? "" : " on " + device.str(), duration_text(seconds),
                                 100 * stats.training_seconds / (seconds * static_cast<double>(threads)),
                                 device.is_cpu() ? " of " + counted(threads, "thread") : "");
  if (stats.arrays > 0) text += "\nFused " + fusion_text(stats.runs_by_backend, stats.arrays) + ".";
  if (stats.width == 0) return text;

  const auto& [throughput, peak_bytes, utilisation] = stats.usage;
  text += fmt::format("\nArrays reached width {}", stats.width);
  if (throughput) text += fmt::format(", {:.0f} trial-steps/s", *throughput);
  if (utilisation) text += fmt::format(", {:.0f}% busy", 100 * *utilisation);
  if (peak_bytes > 0) text += " and " + bytes_text(peak_bytes);
  if (stats.times_out_of_memory > 0) text += "; memory ran out " + counted(stats.times_out_of_memory, "time");
  return text + ". " + spelling.command("arrays") + " lists them.";
}

}  // namespace hfta::tuner
