#include "tuner/cluster/worker.h"

#include <fmt/format.h>
#include <link.h>
#include <torch/version.h>
#include <zlib.h>

#include <algorithm>
#include <deque>
#include <thread>

#include "tuner/base/interrupt.h"
#include "tuner/data/image/mapped_file.h"
#include "tuner/train/device_fault.h"
#include "tuner/train/thread_pool.h"

namespace hfta::tuner {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr uintmax_t kMostUnreadBytes = uintmax_t{4} << 30;

// One thread trains, and this one does all that involves files.
class WorkerLoop {
 public:
  WorkerLoop(Problem& problem, const Exchange& exchange, Heartbeat& heartbeat)
      : problem_(problem), exchange_(exchange), heartbeat_(heartbeat), trainer_(problem) {}

  void run(const std::string& pool, int64_t rank) {
    for (Clock::time_point idle_since = Clock::now(); !is_told_to_stop() && exchange_.is_open();) {
      beat(Heartbeat::Phase::kIdle);
      if (const std::optional<Claim> claim = exchange_.take(pool, rank)) {
        train_job(*claim);
        idle_since = Clock::now();
      } else {  // The next wave is seen soon, and a long wait asks little of a file server.
        sleep(std::clamp<Clock::duration>((Clock::now() - idle_since) / 8, 2ms, 2s));
      }
    }
  }

 private:
  [[nodiscard]] bool is_told_to_stop() {
    if (heartbeat_.must_stop || interrupt_signal() != 0) trainer_.signals().stop = true;
    return trainer_.signals().stop;
  }

  void beat(Heartbeat::Phase phase) {
    heartbeat_.phase = phase;
    ++heartbeat_.beats;
  }

  void sleep(Clock::duration time) {
    for (; time > 0s && !is_told_to_stop(); time -= 20ms) {
      beat(Heartbeat::Phase::kIdle);
      std::this_thread::sleep_for(std::min<Clock::duration>(time, 20ms));
    }
  }

  void train_job(const Claim& claim) {
    Job job = exchange_.job(claim);
    beat(Heartbeat::Phase::kBuilding);
    problem_.make_room_for_captures(job.slots.size());
    JobSignals& signals = trainer_.signals();
    signals.steps = 0;
    trainer_.submit(std::move(job));
    Clock::time_point checked = Clock::now();
    for (int64_t number = 0; trainer_.busy();) {
      for (Report& report : trainer_.take_reports(50ms)) send(claim, number++, std::move(report));
      trainer_.note_saved();
      if (signals.steps.exchange(0) > 0) beat(Heartbeat::Phase::kTraining);
      if (is_told_to_stop() || !trainer_.busy() || Clock::now() - checked < 2s) continue;
      checked = Clock::now();
      if (!exchange_.is_open() || !exchange_.is_wanted(claim)) signals.stop = true;
      if (should_tell_progress()) send(claim, number++, {.array = claim.array()});
    }
    heartbeat_.has_finished_a_job = true;
    beat(Heartbeat::Phase::kIdle);
  }

  // Checkpoints are too rare for the status line, so empty reports go between them, each once the last was read.
  [[nodiscard]] bool should_tell_progress() {
    std::error_code ignored;
    return trainer_.signals().epochs > 0 &&
           (unread_.empty() || !std::filesystem::exists(unread_.back().first, ignored));
  }

  void send(const Claim& claim, int64_t number, Report report) {
    // Unlike the coordinator's own process, this one can be replaced.
    if (report.kind == Report::Kind::kDeviceLost) throw DeviceLost(problem_.device(), report.failure);
    const Heartbeat::Phase phase = heartbeat_.phase;
    while (has_too_much_unread() && !is_told_to_stop()) sleep(100ms);
    beat(phase);
    check_mapped_files();
    JobSignals& signals = trainer_.signals();
    const int64_t bytes = report.snapshot_bytes();
    const WorkerReport sent{std::move(report), signals.epochs.exchange(0), signals.training_seconds.exchange(0)};
    unread_.emplace_back(exchange_.send(claim, number, sent), bytes);
    unread_bytes_ += bytes;
  }

  [[nodiscard]] bool has_too_much_unread() {
    const auto is_too_much = [&] { return unread_.size() >= kMostUnreadReports || unread_bytes_ > kMostUnreadBytes; };
    for (std::error_code ignored; is_too_much() && !std::filesystem::exists(unread_.front().first, ignored);) {
      unread_bytes_ -= unread_.front().second;
      unread_.pop_front();
    }
    return is_too_much();
  }

  Problem& problem_;
  const Exchange& exchange_;
  Heartbeat& heartbeat_;
  std::deque<std::pair<std::filesystem::path, uintmax_t>> unread_;  // As far as is known.
  uintmax_t unread_bytes_ = 0;
  ThreadPool trainer_;
};

// For dl_iterate_phdr. Stops at the segment that holds this very function, and gives its checksum.
int sum_own_code(dl_phdr_info* object, size_t /*size*/, void* sum) {
  const auto own = reinterpret_cast<uintptr_t>(&sum_own_code);
  for (const auto& segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
    const uintptr_t start = object->dlpi_addr + segment.p_vaddr;
    if (segment.p_type != PT_LOAD || own < start || own >= start + segment.p_filesz) continue;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    *static_cast<uLong*>(sum) = crc32_z(0, reinterpret_cast<const Bytef*>(start), segment.p_filesz);
    return 1;
  }
  return 0;
}

}  // namespace

void work(Problem& problem, const Exchange& exchange, const std::string& pool, int64_t rank, Heartbeat& heartbeat) {
  WorkerLoop loop(problem, exchange, heartbeat);
  try {
    loop.run(pool, rank);
  } catch (const DeviceLost&) {  // The job may be the cause. Any other exception is the machine's fault.
    throw;
  } catch (const std::exception&) {
    heartbeat.phase = Heartbeat::Phase::kBroken;
    throw;
  }
}

std::string build_id() {
  uLong sum = 0;
  dl_iterate_phdr(sum_own_code, &sum);
  return fmt::format("{:08x} with LibTorch {}", sum, TORCH_VERSION);
}

}  // namespace hfta::tuner
