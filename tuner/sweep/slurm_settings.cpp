#include "tuner/sweep/slurm_settings.h"

#include <fmt/format.h>

#include <cctype>
#include <cmath>
#include <sstream>

#include "tuner/base/numbers.h"
#include "tuner/sweep/yaml/scalars.h"

namespace hfta::tuner {
namespace {

std::string read_slurm_name(const Node& node, const std::string& key) {
  std::string name = read_name(node, "slurm." + key);
  if (std::ranges::any_of(name, [](unsigned char c) { return c <= ' '; })) {
    fail(node, fmt::format("slurm.{} has a space or a line break.", key),
         "Write it as sbatch takes it, with only commas between names.");
  }
  return name;
}

void read_gpus(const Node& node, SlurmSettings& slurm) {
  Node count = node;
  if (const size_t colon = node.text.rfind(':'); colon != std::string::npos) {
    slurm.gpu_type = read_slurm_name(node, "gpus").substr(0, colon);
    count.text = node.text.substr(colon + 1);
  }
  if (slurm.gpu_type == "gpu" || slurm.gpu_type.starts_with("gpu:")) slurm.gpu_type.erase(0, 4);  // As in --gres.
  slurm.gpus = read_integer(count, "slurm.gpus", {.min = 0, .max = 64});
}

int64_t read_job_memory(const Node& node) {
  const std::optional<int64_t> bytes = byte_count(node.text);
  if (bytes && *bytes >= 1 << 20) return *bytes >> 20 << 20;
  fail(node, fmt::format("slurm.memory must be a size with its unit, but it is {}.", describe(node)),
       "Write it like 16GiB or 500MB.");
}

// Of Slurm's HOURS:MINUTES:SECONDS or DAYS-HOURS:MINUTES:SECONDS. Its shorter forms are easily taken for each other.
std::optional<double> clock_seconds(const std::string& text) {
  std::istringstream stream(text.find('-') == std::string::npos ? "0-" + text : text);
  double seconds = 0;
  for (const auto& [end, factor] : {std::pair('-', 0), {':', 24}, {':', 60}, {'\n', 60}}) {
    std::string part;
    std::getline(stream, part, end);
    const std::optional<int64_t> number = whole_number(part);
    if (!number || *number < 0) return std::nullopt;
    seconds = seconds * factor + static_cast<double>(*number);
  }
  return seconds;
}

int64_t read_job_minutes(const Node& node) {
  constexpr Limits kSeconds = {.min = 60, .max = 1e9};
  const bool has_unit = !node.text.empty() && std::isalpha(static_cast<unsigned char>(node.text.back())) != 0;
  const std::optional<double> seconds =
      has_unit ? read_duration(node, "slurm.time", kSeconds) : clock_seconds(node.text);
  if (seconds && kSeconds.contains(*seconds)) return static_cast<int64_t>(std::ceil(*seconds / 60));
  fail(node, fmt::format("slurm.time must be a minute or more, with its unit, but it is {}.", describe(node)),
       "Write it like 90m, 4h or 2d, or like 4:00:00 or 2-00:00:00.");
}

}  // namespace

SlurmSettings read_slurm(const Node& node) {
  check_keys(node, "slurm",
             {"partition", "account", "qos", "constraint", "gpus", "cpus", "memory", "time", "max_jobs", "poll"});
  SlurmSettings slurm;
  for (const char* key : {"partition", "account", "qos", "constraint"}) {
    if (const Node* n = node.get(key)) slurm.names[key] = read_slurm_name(*n, key);
  }
  if (const Node* n = node.get("gpus")) read_gpus(*n, slurm);
  if (const Node* n = node.get("cpus")) slurm.cpus = read_integer(*n, "slurm.cpus", {.min = 1, .max = 4096});
  if (const Node* n = node.get("memory")) slurm.memory = read_job_memory(*n);
  if (const Node* n = node.get("time")) slurm.minutes = read_job_minutes(*n);
  if (const Node* n = node.get("max_jobs"))
    slurm.max_jobs = read_integer(*n, "slurm.max_jobs", {.min = 1, .max = 4096});
  if (const Node* n = node.get("poll")) slurm.poll = read_duration(*n, "slurm.poll", {.min = 1, .max = 3600});
  return slurm;
}

Node to_node(const SlurmSettings& slurm) {
  search::Params keys(slurm.names.begin(), slurm.names.end());
  keys["gpus"] = slurm.gpus_text();
  if (slurm.cpus) keys["cpus"] = *slurm.cpus;
  if (slurm.memory) keys["memory"] = fmt::format("{}MiB", *slurm.memory >> 20);
  if (slurm.minutes) keys["time"] = fmt::format("{}m", *slurm.minutes);
  keys["max_jobs"] = slurm.max_jobs;
  keys["poll"] = slurm.poll;
  return to_node(keys);
}

}  // namespace hfta::tuner
