#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

// What Slurm's programs print. Other lines, such as those of a cluster's own wrapper, are passed over.
namespace hfta::tuner {

struct QueuedJob {
  std::string id;
  std::string state;   // As in RUNNING.
  std::string reason;  // For which it waits.
  std::string name;

  [[nodiscard]] bool has_ended() const;
  // Running or not: a job that is suspended, as under gang scheduling, goes on where it was. One that is REVOKED has
  // gone to another cluster of a federation, which has not said more.
  [[nodiscard]] bool may_have_workers() const;
  // It was requeued and held, as after a failed launch, and would wait until somebody released it.
  [[nodiscard]] bool is_stuck() const;
};

inline constexpr std::string_view kQueueFormat = "%i|%T|%j|%r";

// The jobs whose names start so, among squeue's lines in that format. Each is there once.
[[nodiscard]] std::vector<QueuedJob> read_queue(const std::string& answer, const std::string& prefix);

// From the line ID or ID;CLUSTER of `sbatch --parsable`.
[[nodiscard]] std::optional<std::string> read_job_id(const std::string& answer);

}  // namespace hfta::tuner
