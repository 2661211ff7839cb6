#include "tuner/coordinate/training_stats.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/spelling.h"
#include "tuner/base/console.h"
#include "tuner/base/numbers.h"

namespace hfta::tuner {

void TrainingStats::note_usage(int64_t array_width, const storage::Usage& array_usage) {
  width = std::max(width, array_width);
  usage = {.throughput = std::max(usage.throughput, array_usage.throughput),
           .peak_bytes = std::max(usage.peak_bytes, array_usage.peak_bytes),
           .utilisation = std::max(usage.utilisation, array_usage.utilisation)};
}

std::string stats_text(const TrainingStats& stats, c10::Device device, int64_t threads, double seconds) {
  std::string text =
      fmt::format("Trained {} in {} {} in {}. Training and validation used {:.1f}% of the time{}.",
                  counted(stats.epochs, "epoch"), counted(stats.arrays, "array"),
                  device.is_cpu() ? fmt::format("({} on lane kernels)", stats.lane_arrays) : "on " + device.str(),
                  duration_text(seconds), 100 * stats.training_seconds / (seconds * static_cast<double>(threads)),
                  device.is_cpu() ? " of " + counted(threads, "thread") : "");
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
