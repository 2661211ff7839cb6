#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace hfta::tuner {

// A file with no name, which a child can be given.
class AnonymousFile {
 public:
  AnonymousFile();
  AnonymousFile(const AnonymousFile&) = delete;
  AnonymousFile& operator=(const AnonymousFile&) = delete;
  ~AnonymousFile();

  [[nodiscard]] int descriptor() const { return descriptor_; }
  [[nodiscard]] std::string contents() const;
  void append(std::string_view bytes) const;

 private:
  int descriptor_ = -1;
};

// A program that runs with no shell in between. It is killed with this object, or when the thread that made it ends,
// however that happens.
class Child {
 public:
  struct Options {
    int out = -1;  // Descriptors to take the place of ours.
    int err = -1;
    int kept = -1;                                // One that stays open in it, under the same number.
    bool gets_terminal_signals = true;            // If not, Ctrl-C does not reach it.
    std::function<bool(std::string_view)> hides;  // Which NAME=VALUE of our environment it does not get.
  };

  // The first word is looked for on PATH. Throws std::runtime_error if it cannot be run.
  Child(const std::vector<std::string>& words, const Options& options);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  [[nodiscard]] bool has_ended();
  // Returns at once. A process that is stuck in a driver may never end.
  void kill() const;

  // Once it has ended.
  [[nodiscard]] bool succeeded() const { return status_ == 0; }
  // "ended with status 1" or "was killed by signal 11 (Segmentation fault)".
  [[nodiscard]] std::string ending() const;

 private:
  pid_t id_ = -1;
  std::optional<int> status_;
};

// Returns whether `condition` came to hold in time. While this process is suspended, the time stands still.
bool wait_until(const std::function<bool()>& condition, double seconds);

}  // namespace hfta::tuner
