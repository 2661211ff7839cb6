#include "storage/lease.h"

#include <sys/utsname.h>

#include <condition_variable>
#include <fstream>
#include <mutex>
#include <utility>

#include "common/spelling.h"
#include "storage/error.h"

namespace hfta::storage {
namespace {

struct Holder {
  std::string machine;  // Empty if there is none.
  std::string count;

  bool operator==(const Holder&) const = default;
};

// Opens the file for each read, because NFS asks the server for changes only on open.
Holder holder_of(const std::filesystem::path& path) {
  Holder holder;
  std::ifstream file(path);
  std::getline(std::getline(file, holder.count), holder.machine);
  return holder;
}

}  // namespace

std::optional<std::string> Lease::other_holder(const std::filesystem::path& path, const std::string& machine,
                                               std::chrono::milliseconds renewal) {
  const Holder first = holder_of(path);
  for (int look = 0; look < 20 && !first.machine.empty() && first.machine != machine; ++look) {
    std::this_thread::sleep_for(renewal / 4);
    const Holder latest = holder_of(path);
    if (latest.machine.empty()) break;
    if (latest != first) return latest.machine;
  }
  return std::nullopt;
}

std::unique_ptr<Lease> Lease::try_take(const std::filesystem::path& path, const std::string& machine,
                                       std::chrono::milliseconds renewal) {
  if (other_holder(path, machine, renewal)) return nullptr;
  return std::make_unique<Lease>(path, machine, renewal);
}

Lease::Lease(std::filesystem::path path, std::string machine, std::chrono::milliseconds renewal)
    : path_(std::move(path)), machine_(std::move(machine)) {
  if (!std::ofstream(path_, std::ios::app)) {
    throw Error(path_.string() + ": cannot write it.\nChoose another place with " + spell("db") + ".");
  }
  renew(0);
  renewer_ = std::jthread([this, renewal](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any wake;
    const auto must_stop = [&] { return stop.stop_requested(); };
    for (int64_t count = 1; !wake.wait_for(lock, stop, renewal, must_stop) && !is_lost(); ++count) renew(count);
  });
}

Lease::~Lease() {
  renewer_ = {};  // Stops and joins it.
  if (std::error_code ignored; !is_lost()) std::filesystem::remove(path_, ignored);
}

bool Lease::is_lost() const {
  // The other machine may have finished too, and removed it.
  if (std::error_code error; !std::filesystem::exists(path_, error) && !error) return true;
  const std::string machine = holder_of(path_).machine;
  return !machine.empty() && machine != machine_;
}

// In place and in one write, so that a reader never finds it empty.
void Lease::renew(int64_t count) const {
  std::ofstream(path_, std::ios::in | std::ios::out) << std::to_string(count) + "\n" + machine_ + "\n";
}

std::string machine_name() {
  utsname system{};
  uname(&system);
  return system.nodename;
}

}  // namespace hfta::storage
