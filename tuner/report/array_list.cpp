#include "tuner/report/array_list.h"

#include <fmt/format.h>

#include "tuner/base/text_table.h"

namespace hfta::tuner {
namespace {

std::string mib_text(int64_t bytes) {
  return bytes > 0 ? fmt::format("{:.1f}", static_cast<double>(bytes) / (1 << 20)) : "-";
}

}  // namespace

std::string array_state(const storage::Array& array) {
  if (!array.failure.empty()) return array.failure == storage::kOutOfMemory ? array.failure : "error";
  return array.finished ? "done" : "open";
}

std::string arrays_text(std::span<const storage::Array> arrays) {
  std::vector<std::vector<std::string>> rows = {
      {"array", "device", "backend", "width", "trial-steps/s", "planned MiB", "peak MiB", "busy %", "state"}};
  for (const storage::Array& array : arrays) {
    const auto& [throughput, peak_bytes, utilisation] = array.usage;
    rows.push_back({std::to_string(array.number), array.device, array.backend, std::to_string(array.members.size()),
                    throughput ? fmt::format("{:.{}f}", *throughput, *throughput < 100 ? 2 : 0) : "-",
                    mib_text(array.planned_bytes), mib_text(peak_bytes),
                    utilisation ? fmt::format("{:.0f}", 100 * *utilisation) : "-", array_state(array)});
  }
  return text_table(rows);
}

}  // namespace hfta::tuner
