#include "tuner/data/image/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <mutex>
#include <stdexcept>
#include <string>
#include <utility>

#include "common/spelling.h"

namespace hfta::tuner {
namespace {

struct Mapping {
  // All that the signal handler uses. `start` is null while the entry is free.
  std::atomic<char*> start = nullptr;
  std::atomic<size_t> size = 0;
  std::atomic<bool> has_faulted = false;

  std::string name;
  int descriptor = -1;
  timespec modified{};
  bool is_reported = false;

  [[nodiscard]] bool has_changed() const {
    struct stat now{};
    return has_faulted || fstat(descriptor, &now) != 0 || std::cmp_not_equal(now.st_size, size.load()) ||
           now.st_mtim.tv_sec != modified.tv_sec || now.st_mtim.tv_nsec != modified.tv_nsec;
  }
};

std::mutex mappings_mutex;
std::array<Mapping, 256> mappings;  // Of a fixed size, so that the handler needs no lock.
std::string changed_and_unmapped;   // A file that changed before it was unmapped, until it is reported.
struct sigaction earlier_action;

// Reading past the end of a file that was cut short raises SIGBUS. Zeros let the reader go on until the next check.
void on_bus_error(int signal, siginfo_t* info, void* /*context*/) {
  const auto* address = static_cast<const char*>(info->si_addr);
  for (Mapping& mapping : mappings) {
    char* start = mapping.start;
    if (info->si_code <= 0 || start == nullptr || address < start || address >= start + mapping.size) continue;
    mapping.has_faulted = true;
    constexpr int kFlags = MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    if (mmap(start, mapping.size, PROT_READ | PROT_WRITE, kFlags, -1, 0) != MAP_FAILED) return;
  }
  sigaction(signal, &earlier_action, nullptr);
  raise(signal);
}

void catch_bus_errors() {
  struct sigaction action{};
  action.sa_sigaction = on_bus_error;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGBUS, &action, &earlier_action);
}

void unmap(Mapping* mapping) {
  const std::lock_guard lock(mappings_mutex);
  if (!mapping->is_reported && mapping->has_changed()) changed_and_unmapped = std::move(mapping->name);
  munmap(mapping->start.exchange(nullptr), mapping->size);
  close(mapping->descriptor);
}

}  // namespace

std::optional<SharedBytes> map_file(const std::filesystem::path& path) {
  static std::once_flag once;
  std::call_once(once, catch_bus_errors);
  std::unique_lock lock(mappings_mutex);
  const auto entry = std::ranges::find_if(mappings, [](const Mapping& mapping) { return mapping.start == nullptr; });
  const int file = entry == mappings.end() ? -1 : open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return {};
  struct stat status{};
  const size_t size = fstat(file, &status) == 0 ? status.st_size : 0;
  // Tensors are writable. With no reserve, a file larger than the memory can be mapped all the same.
  void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, file, 0);
  if (start == MAP_FAILED) {
    close(file);
    return {};
  }
  entry->name = path.string();
  entry->descriptor = file;
  entry->modified = status.st_mtim;
  entry->has_faulted = entry->is_reported = false;
  entry->size = size;
  entry->start = static_cast<char*>(start);
  lock.unlock();
  return SharedBytes{path.string(), {static_cast<const char*>(start), size}, std::shared_ptr<Mapping>(&*entry, unmap)};
}

void check_mapped_files() {
  const std::lock_guard lock(mappings_mutex);
  std::string name = std::exchange(changed_and_unmapped, "");
  for (Mapping& mapping : mappings) {
    if (mapping.start == nullptr || !mapping.has_changed()) continue;
    mapping.is_reported = true;
    name = mapping.name;
  }
  if (name.empty()) return;
  throw std::runtime_error(name +
                           ": it was rewritten while the sweep read it. Nothing that was trained since is stored.\n"
                           "Put the file back as it was, and " +
                           spelling.command("resume") + " goes on. For new data, start a new sweep.");
}

int64_t mapped_bytes() {
  const std::lock_guard lock(mappings_mutex);
  size_t bytes = 0;
  for (const Mapping& mapping : mappings) bytes += mapping.start == nullptr ? 0 : mapping.size.load();
  return static_cast<int64_t>(bytes);
}

}  // namespace hfta::tuner
