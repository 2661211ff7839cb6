#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "tuner/cluster/exchange.h"
#include "tuner/cluster/launcher.h"
#include "tuner/train/executor.h"

namespace hfta::tuner {

// Has jobs trained by other processes. Only the reports of an array's present ticket count, so a worker that was given
// up for lost can do no harm. A worker keeps an array that it took from a coordinator that was killed, if that array
// is submitted before any other call. Updates that were already stored are dropped.
class Dispatcher final : public Executor {
 public:
  // The exchange is open. It takes no more reports while those that are unsaved have `most_unsaved` bytes.
  // `is_ours` says whether this process still writes the sweep. Once it does not, the exchange is left alone.
  Dispatcher(Exchange exchange, std::unique_ptr<Launcher> launcher, int64_t most_unsaved,
             std::function<bool()> is_ours);
  // Ends the workers, and closes the exchange.
  ~Dispatcher() override;

  void submit(Job job) override;
  [[nodiscard]] bool busy() const override { return !open_.empty(); }
  [[nodiscard]] std::vector<Report> take_reports(std::chrono::milliseconds timeout) override;
  [[nodiscard]] bool waits_for_saving() override;
  void note_saved() override;
  [[nodiscard]] JobSignals& signals() override { return signals_; }

 private:
  struct OpenJob {
    int64_t array = 0;
    std::map<std::pair<int64_t, int64_t>, int64_t> steps;  // Of each run with work left, by trial and run.

    // Takes note of an update, and returns false if it was seen before.
    bool advance(const RunUpdate& update);
  };

  [[nodiscard]] std::vector<Report> read_reports();
  [[nodiscard]] Report load_report(const std::filesystem::path& path, int64_t array);

  Exchange exchange_;
  std::unique_ptr<Launcher> launcher_;
  int64_t most_unsaved_;
  std::function<bool()> is_ours_;
  JobSignals signals_;
  std::map<int64_t, std::string> inherited_;  // Tickets, by array.
  std::map<std::string, OpenJob> open_;       // By ticket.
  std::set<std::filesystem::path> unsaved_;   // Files that were read or passed over.
  int64_t unsaved_bytes_ = 0;
  bool has_duplicates_ = false;  // They need no saving, but their worker may be waiting for their files to go.
  int64_t unreadable_ = 0;       // Files, since the last progress.
  bool is_stopping_ = false;
  std::chrono::steady_clock::time_point next_poll_;
};

}  // namespace hfta::tuner
