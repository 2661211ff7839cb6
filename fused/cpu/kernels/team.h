#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <thread>
#include <vector>

namespace hfta::fused::cpu {

// Threads that share one array's larger kernels with the thread that trains it. They split a kernel's outputs and never
// its sums, so no bit depends on how many there are. Only that one thread may call these.
class Team {
 public:
  Team() = default;
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team() { resize(1); }

  // It counts the caller.
  [[nodiscard]] int64_t size() const { return std::ssize(helpers_) + 1; }
  void resize(int64_t threads);

  // Calls work(part) for each of `parts`, at most size(), and returns when all are done. `work` must not throw. The
  // caller takes any part that no helper has, so a helper that gets no core delays nothing.
  void run(int64_t parts, const std::function<void(int64_t)>& work);

 private:
  struct alignas(64) Task {
    enum State : int { kIdle, kOffered, kTaken, kStop };
    std::atomic<int> state = kIdle;
    std::atomic<bool> is_asleep = false;
  };
  struct Helper {
    std::unique_ptr<Task> task;
    std::jthread thread;
  };

  void help(Task& task, int64_t part) const;

  const std::function<void(int64_t)>* work_ = nullptr;
  std::vector<Helper> helpers_;
};

}  // namespace hfta::fused::cpu
