#include "tuner/train/job.h"

#include <c10/core/DeviceGuard.h>

#include <new>
#include <utility>

#include "fused/core/allocator.h"
#include "fused/core/errors.h"
#include "fused/core/out_of_memory.h"
#include "tuner/train/device_fault.h"
#include "tuner/train/trainer.h"

namespace hfta::tuner {
namespace {

constexpr int64_t kLeastHostRoom = int64_t{16} << 20;

// The array that threw is gone.
void note_failure(Report& report, const std::exception& error, const Problem& problem) {
  report.failure = describe(error);
  if (const std::string lasting = lasting_error(problem.device()); !lasting.empty()) {
    report.kind = Report::Kind::kDeviceLost;
    report.failure = lasting;
  } else if (!fused::is_out_of_memory(error)) {
    report.kind = Report::Kind::kFailed;
  } else if (problem.resident_states().clear()) {
    report.kind = Report::Kind::kCrowdedOut;
  } else {
    report.kind = Report::Kind::kOutOfMemory;
    if (fused::host_room() >= kLeastHostRoom) return;
    report.fatal =
        "the program, its data and the sweep's results fill the host's memory, and leave none to train in. "
        "Raise --memory.";
  }
}

}  // namespace

int64_t Report::snapshot_bytes() const {
  int64_t bytes = 0;
  for (const RunUpdate& update : updates) bytes += update.snapshot ? update.snapshot->bytes() : 0;
  return bytes;
}

void prepare(Problem& problem, Job& job) {
  job.feed = problem.feed(job.params.front(), job.slots.front().member.run);
  job.fuser = problem.fuser(job.feed, problem.fold(job.feed).validation);
  for (size_t slot = 0; slot < job.slots.size(); ++slot) {
    job.recipes.push_back(problem.recipe(job.params[slot], job.slots[slot].member.run));
  }
}

void train(const Problem& problem, Job job, JobSignals& signals, const std::function<void(Report)>& send) {
  Report last{.array = job.array, .kind = Report::Kind::kStopped};
  try {
    const c10::DeviceGuard guard(problem.device());
    if (!signals.stop) last = train_array(problem, std::move(job), signals, send);
  } catch (const std::exception& error) {
    note_failure(last, error, problem);
  }
  send(std::move(last));
}

std::string describe(const std::exception& error) {
  if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr) return "out of memory";
  if (dynamic_cast<const fused::ModelError*>(&error) != nullptr) return error.what();
  const std::string line = fused::first_line_of(error);
  // The CUDA allocator's message goes on with advice for Python.
  if (line.starts_with("CUDA out of memory")) return line.substr(0, line.find(". GPU "));
  // That of LibTorch's own CPU allocator starts with the place and the text of a failed assertion.
  const size_t allocator = line.find("can't allocate memory");
  return allocator == std::string::npos ? line : line.substr(allocator);
}

}  // namespace hfta::tuner
