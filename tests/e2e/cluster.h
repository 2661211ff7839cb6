#pragma once

#include <deque>
#include <optional>

#include "tests/e2e/workers.h"
#include "tuner/base/child.h"

namespace hfta::e2e {

// A real Slurm with the one-core nodes n1 and n2, and its own munged. All of it lies in a temporary folder and listens
// only on the loopback interface. While it exists, SLURM_CONF leads every Slurm command of this process to it.
class Cluster {
 public:
  Cluster();
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;
  ~Cluster();

  // Returns why it cannot, or nothing.
  [[nodiscard]] std::string start();

  // The output of a command, or nothing if it fails.
  std::optional<std::string> run(const Arguments& words) const;
  // The ids of the jobs that have not ended, in order.
  [[nodiscard]] Arguments jobs() const;

 private:
  void write_configuration(const std::string& address) const;
  void start_daemon(const Arguments& words);

  Folder folder_;
  Variable configuration_;
  Variable path_;
  tuner::AnonymousFile log_;
  std::deque<tuner::Child> daemons_;
  bool is_up_ = false;
};

}  // namespace hfta::e2e
