#include "tuner/cluster/exchange.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <map>
#include <random>
#include <system_error>
#include <utility>

#include "tuner/base/numbers.h"

namespace hfta::tuner {
namespace {

namespace fs = std::filesystem;

constexpr const char* kWaitingFolder = "waiting";
constexpr const char* kTakenFolder = "taken";
constexpr const char* kReportsFolder = "reports";
// A ticket is PRIORITY-ARRAY-RANDOM-SETUP. Numbers in names have this many digits, so that they sort.
constexpr size_t kDigits = 12;
constexpr int64_t kLastReport = 999'999'999'999;

// Sorted, without what is half written and what NFS leaves of an open file that was removed.
std::vector<std::string> names_in(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    std::string name = entry->path().filename().string();
    if (name.find('.') == std::string::npos) names.push_back(std::move(name));
  }
  if (error) throw std::runtime_error(fmt::format("{}: cannot read it: {}.", folder.string(), error.message()));
  std::ranges::sort(names);
  return names;
}

std::string ticket_in(const std::string& name) { return name.substr(0, name.find('@')); }

// True on an error too, so that a network outage is not taken for a removed file.
bool may_exist(const fs::path& path) {
  std::error_code error;
  return fs::exists(path, error) || error;
}

}  // namespace

int64_t Claim::array() const {
  return ticket.size() > kDigits ? whole_number(ticket.substr(2, kDigits)).value_or(-1) : -1;
}

Exchange::Exchange(fs::path checkpoint_folder, std::string setup_id)
    : checkpoint_folder_(std::move(checkpoint_folder)),
      folder_(checkpoint_folder_ / "exchange"),
      setup_id_(std::move(setup_id)) {}

void Exchange::open(const Setup& setup) const {
  fs::create_directory(folder_, checkpoint_folder_);  // With that folder's permissions.
  for (const char* name : {kWaitingFolder, kTakenFolder, kReportsFolder}) fs::create_directory(folder_ / name, folder_);
  write_setup(setup_file(), setup);
  std::error_code ignored;
  for (const std::string& name : names_in(folder_)) {
    if (name.starts_with("setup-") && folder_ / name != setup_file()) fs::remove(folder_ / name, ignored);
  }
  for (const std::string& name : names_in(folder_ / kWaitingFolder)) {
    fs::remove(folder_ / kWaitingFolder / name, ignored);
  }
}

void Exchange::close() const {
  std::error_code ignored;
  fs::remove(setup_file(), ignored);
  fs::remove_all(folder_ / kTakenFolder, ignored);  // First, since no job may outlast its reports.
  fs::remove_all(folder_, ignored);
}

std::string Exchange::post(const Job& job) const {
  std::random_device random;
  std::string ticket = fmt::format("{}-{:0{}}-{:08x}{:08x}-{}", job.priority == Job::Priority::kNormal ? 1 : 0,
                                   job.array, kDigits, random(), random(), setup_id_);
  write_job(folder_ / kWaitingFolder / ticket, job);
  return ticket;
}

void Exchange::withdraw() const {
  for (const std::string& ticket : names_in(folder_ / kWaitingFolder)) {
    if (const Claim claim{ticket, "nobody"}; try_to_take(claim)) give_back(claim);
  }
}

// A listing may skip a file that appears while it is made, but a second one has all that were sent before.
std::vector<ReportFile> Exchange::report_files() const {
  std::map<std::string, std::string> newest;
  for (const std::string& name : names_in(folder_ / kReportsFolder)) newest[ticket_in(name)] = name;
  if (newest.empty()) return {};
  std::vector<ReportFile> files;
  for (const std::string& name : names_in(folder_ / kReportsFolder)) {
    if (name <= newest[ticket_in(name)]) files.push_back({ticket_in(name), folder_ / kReportsFolder / name});
  }
  return files;
}

void Exchange::remove(const Claim& claim) const { fs::remove(file_of(claim)); }

bool Exchange::has_claims() const { return may_exist(folder_ / kTakenFolder) && !claims().empty(); }

bool Exchange::is_open() const { return may_exist(setup_file()); }

Setup Exchange::setup() const { return read_setup(setup_file()); }

std::optional<Claim> Exchange::take(const std::string& pool, int64_t worker) const {
  for (const std::string& ticket : names_in(folder_ / kWaitingFolder)) {
    // This worker may not have seen yet that the setup has changed.
    if (Claim claim{ticket, pool, worker}; ticket.ends_with("-" + setup_id_) && try_to_take(claim)) return claim;
  }
  return std::nullopt;
}

bool Exchange::try_to_take(const Claim& claim) const {
  std::error_code error;
  fs::rename(folder_ / kWaitingFolder / claim.ticket, file_of(claim), error);
  // NFS reports a failure if it sends a rename again that had succeeded.
  if (std::error_code ignored; !error || fs::exists(file_of(claim), ignored)) return true;
  if (error == std::errc::no_such_file_or_directory) return false;
  throw std::runtime_error(fmt::format("{}: cannot take a job: {}.", folder_.string(), error.message()));
}

Job Exchange::job(const Claim& claim) const {
  Job job = read_job(file_of(claim));
  job.checkpoint_folder = checkpoint_folder_;
  return job;
}

bool Exchange::is_wanted(const Claim& claim) const { return may_exist(file_of(claim)); }

fs::path Exchange::send(const Claim& claim, int64_t number, const WorkerReport& sent) const {
  fs::path path = folder_ / kReportsFolder / fmt::format("{}@{:0{}}", claim.ticket, number, kDigits);
  write_report(path, sent);
  return path;
}

std::vector<Claim> Exchange::claims() const {
  std::vector<Claim> claims;
  for (const std::string& name : names_in(folder_ / kTakenFolder)) {
    const size_t first = name.find('@');
    const size_t last = name.rfind('@');
    if (first == last) continue;
    claims.push_back(
        {ticket_in(name), name.substr(first + 1, last - first - 1), whole_number(name.substr(last + 1)).value_or(0)});
  }
  return claims;
}

void Exchange::give_back(const Claim& claim, const std::string& crash) const {
  const Report::Kind kind = crash.empty() ? Report::Kind::kStopped : Report::Kind::kCrashed;
  (void)send(claim, kLastReport, {.report = {.array = claim.array(), .kind = kind, .failure = crash}});
}

fs::path Exchange::file_of(const Claim& claim) const {
  return folder_ / kTakenFolder / fmt::format("{}@{}@{}", claim.ticket, claim.pool, claim.worker);
}

std::shared_ptr<Heartbeat> map_heartbeat(int descriptor) {
  const int code = posix_fallocate(descriptor, 0, sizeof(Heartbeat));
  void* memory =
      code == 0 ? mmap(nullptr, sizeof(Heartbeat), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0) : MAP_FAILED;
  if (memory == MAP_FAILED) {
    throw std::system_error(code != 0 ? code : errno, std::generic_category(), "cannot share memory with a worker");
  }
  return {static_cast<Heartbeat*>(memory), [](Heartbeat* heartbeat) { munmap(heartbeat, sizeof(Heartbeat)); }};
}

}  // namespace hfta::tuner
