#include "fused/cpu/kernels/team.h"

#include <chrono>

#include "fused/cpu/kernels/vector.h"

namespace hfta::fused::cpu {
namespace {

// A helper looks for work for this long before it sleeps. Waking it takes longer than most kernels.
constexpr std::chrono::microseconds kPatience(300);

}  // namespace

void Team::resize(int64_t threads) {
  for (; size() > threads; helpers_.pop_back()) {
    helpers_.back().task->state = Task::kStop;
    helpers_.back().task->state.notify_one();
  }
  while (size() < threads) {
    auto task = std::make_unique<Task>();
    std::jthread thread(&Team::help, this, std::ref(*task), size());
    helpers_.push_back({std::move(task), std::move(thread)});
  }
}

void Team::run(int64_t parts, const std::function<void(int64_t)>& work) {
  work_ = &work;
  for (int64_t part = 1; part < parts; ++part) {
    Task& task = *helpers_[part - 1].task;
    task.state = Task::kOffered;
    if (task.is_asleep) task.state.notify_one();
  }
  work(0);
  for (int64_t part = 1; part < parts; ++part) {
    std::atomic<int>& state = helpers_[part - 1].task->state;
    if (int offered = Task::kOffered; state.compare_exchange_strong(offered, Task::kIdle)) work(part);
    for (int64_t spins = 0; state != Task::kIdle; ++spins) {
      if (spins > 1 << 14) std::this_thread::yield();
    }
  }
}

void Team::help(Task& task, int64_t part) const {
  const FlushDenormals flush;
  for (auto last_work = std::chrono::steady_clock::now(); task.state != Task::kStop;) {
    if (int offered = Task::kOffered;
        task.state == offered && task.state.compare_exchange_strong(offered, Task::kTaken)) {
      (*work_)(part);
      task.state = Task::kIdle;
      last_work = std::chrono::steady_clock::now();
    } else if (std::chrono::steady_clock::now() - last_work > kPatience) {
      task.is_asleep = true;
      task.state.wait(Task::kIdle);
      task.is_asleep = false;
      last_work = std::chrono::steady_clock::now();
    }
  }
}

}  // namespace hfta::fused::cpu
