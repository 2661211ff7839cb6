#include "tuner/cluster/crew.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "tuner/base/console.h"
#include "tuner/cluster/child.h"
#include "tuner/cluster/vitals.h"

namespace hfta::tuner {
namespace {

using Phase = Vitals::Phase;

constexpr int64_t kMostFailuresInAPlace = 3;
constexpr double kPatienceWithStarting = 6;  // Times that with a step.
constexpr double kPatienceInSteps = 10;

}  // namespace

struct Crew::Worker {
  NamelessFile file;
  std::shared_ptr<Vitals> vitals = map_vitals(file.descriptor());
  std::optional<Child> process;

  // As last seen.
  Phase phase = Phase::kStarting;
  int64_t beats = 0;
  double silence = 0;  // Seconds.
  double longest_step = 0;

  [[nodiscard]] bool hangs_after(double seconds, double hang_seconds) {
    silence += seconds;
    if (const int64_t latest = vitals->beats; std::exchange(beats, latest) != latest) {
      if (phase == Phase::kTraining) longest_step = std::max(longest_step, silence);
      silence = 0;
    }
    phase = vitals->phase;
    const bool is_preparing = phase == Phase::kStarting || phase == Phase::kBuilding;
    return silence >
           std::max(hang_seconds * (is_preparing ? kPatienceWithStarting : 1), kPatienceInSteps * longest_step);
  }
};

Crew::Crew(Exchange exchange, std::string name, std::vector<std::string> program)
    : exchange_(std::move(exchange)),
      name_(std::move(name)),
      program_(std::move(program)),
      setup_(exchange_.setup()),
      places_(setup_.devices.size()) {
  for (const Claim& claim : exchange_.claims()) {
    if (claim.crew == name_) exchange_.give_back(claim);
  }
}

Crew::~Crew() {
  stop();
  const auto is_gone = [](const Place& place) { return !place.worker || place.worker->process->has_ended(); };
  wait_until([&] { return std::ranges::all_of(places_, is_gone); }, 3);  // So that what they printed is flushed.
}

void Crew::tend(int64_t /*jobs*/) {
  const auto now = std::chrono::steady_clock::now();
  // A longer gap may be one in which the workers were suspended too.
  const double seconds = std::min(1.0, std::chrono::duration<double>(now - std::exchange(tended_, now)).count());
  idle_seconds_ += seconds;
  for (int64_t index = 0; index < std::ssize(places_); ++index) {
    Place& place = places_[index];
    if (place.worker) watch(index, seconds);
    if (!place.worker && !is_stopping_ && place.failures < kMostFailuresInAPlace) start(index);
  }
}

void Crew::stop() {
  is_stopping_ = true;
  for (Place& place : places_) {
    if (!place.worker) continue;
    place.worker->vitals->must_stop = true;
    if (place.worker->vitals->phase == Phase::kStarting) place.worker->process->kill();
  }
}

bool Crew::has_workers() const {
  return std::ranges::any_of(places_, [](const Place& place) { return place.worker != nullptr; });
}

void Crew::start(int64_t index) {
  auto worker = std::make_unique<Worker>();
  const int descriptor = worker->file.descriptor();
  std::vector<std::string> words = program_;
  words.insert(words.end(), {kWorkerFlag, exchange_.checkpoint_folder().string(), exchange_.terms(), name_,
                             std::to_string(index), std::to_string(descriptor)});
  worker->process.emplace(words, Child::Options{.kept = descriptor});
  places_[index].worker = std::move(worker);
}

void Crew::watch(int64_t index, double seconds) {
  Worker& worker = *places_[index].worker;
  if (worker.process->has_ended()) return bury(index, worker.process->ending());
  if (worker.hangs_after(seconds, setup_.hang_seconds)) {
    return bury(index, "made no progress for longer than hang_timeout allows, and was killed");
  }
  if (worker.phase != Phase::kIdle) idle_seconds_ = 0;
}

void Crew::bury(int64_t index, const std::string& ending) {
  Place& place = places_[index];
  const std::shared_ptr<const Vitals> vitals = place.worker->vitals;
  place.worker.reset();
  const Phase phase = vitals->phase;
  const std::string complaint = vitals->complaint.data();

  const bool had_job = phase == Phase::kBuilding || phase == Phase::kTraining;
  const std::string failure = complaint.empty() ? "a worker " + ending : "a worker had to end: " + complaint;
  for (const Claim& claim : exchange_.is_open() ? exchange_.claims() : std::vector<Claim>()) {
    if (claim.crew != name_ || claim.worker != index) continue;
    exchange_.give_back(claim, had_job && !is_stopping_ ? failure : "");
  }

  if (had_job || vitals->has_finished_a_job) place.failures = 0;
  if (is_stopping_ || (phase != Phase::kStarting && phase != Phase::kUnable)) return;
  if (++place.failures < kMostFailuresInAPlace) return;
  const std::string cause = complaint.empty() ? fmt::format("it {} as it started.", ending) : complaint;
  if (std::ranges::all_of(places_, [](const Place& one) { return one.failures >= kMostFailuresInAPlace; })) {
    throw std::runtime_error("no worker can work: " + cause);
  }
  say(fmt::format("warning: worker {} cannot work on {}, and is left out: {}", index, setup_.devices[index], cause));
}

}  // namespace hfta::tuner
