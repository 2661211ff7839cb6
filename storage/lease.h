#pragma once

#include <chrono>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <thread>

namespace hfta::storage {

// What a FileLock is to one machine, between machines. Many network file systems grant a lock without asking the
// server, so this relies on none, nor on clocks: its holder keeps rewriting a file, and others watch whether it does.
// Take it while holding the FileLock.
class Lease {
 public:
  static constexpr std::chrono::milliseconds kRenewal{2000};

  // The machine that holds it, unless that is `machine` or none. If one died with it, finding out takes five renewals.
  [[nodiscard]] static std::optional<std::string> other_holder(const std::filesystem::path& path,
                                                               const std::string& machine,
                                                               std::chrono::milliseconds renewal = kRenewal);

  // Returns null if there is another holder.
  [[nodiscard]] static std::unique_ptr<Lease> try_take(const std::filesystem::path& path, const std::string& machine,
                                                       std::chrono::milliseconds renewal = kRenewal);

  Lease(std::filesystem::path path, std::string machine, std::chrono::milliseconds renewal);
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease();

  // Whether another machine has taken it, as one can while this process is suspended, or if both start at once.
  [[nodiscard]] bool is_lost() const;

 private:
  void renew(int64_t count) const;

  std::filesystem::path path_;
  std::string machine_;
  std::jthread renewer_;
};

[[nodiscard]] std::string machine_name();

}  // namespace hfta::storage
