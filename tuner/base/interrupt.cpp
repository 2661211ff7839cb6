#include "tuner/base/interrupt.h"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdint>
#include <ctime>

namespace hfta::tuner {
namespace {

std::atomic<int> first_signal = 0;
std::atomic<int64_t> first_signal_ms = 0;

// `timeout` and job schedulers signal both a process and its group, so two signals together count as one.
void on_signal(int number) {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  const int64_t now_ms = time.tv_sec * 1000 + time.tv_nsec / 1'000'000;
  int64_t earlier_ms = 0;
  if (first_signal_ms.compare_exchange_strong(earlier_ms, now_ms)) {
    first_signal = number;
  } else if (now_ms - earlier_ms >= 1000) {
    _exit(128 + number);
  }
}

}  // namespace

void catch_interrupts() {
  struct sigaction action{};
  action.sa_handler = on_signal;
  action.sa_flags = SA_RESTART;
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
  struct sigaction hangup{};
  sigaction(SIGHUP, nullptr, &hangup);
  if (hangup.sa_handler != SIG_IGN) sigaction(SIGHUP, &action, nullptr);  // Under nohup it stays ignored.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
}

void set_interrupt_signal(int number) { first_signal = number; }

int interrupt_signal() { return first_signal; }

}  // namespace hfta::tuner
