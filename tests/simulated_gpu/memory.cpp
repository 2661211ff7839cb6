#include "tests/simulated_gpu/memory.h"

#include <c10/core/impl/alloc_cpu.h>
#include <sys/mman.h>

#include <bit>
#include <cstring>
#include <map>
#include <set>

#include "tests/simulated_gpu/counts.h"
#include "tests/simulated_gpu/streams.h"

namespace hfta::simulated {
namespace {

constexpr int64_t kAddresses = int64_t{64} << 30;
constexpr int64_t kHugePage = int64_t{2} << 20;

struct Block {
  char* start = nullptr;
  int64_t bytes = 0;
  c10::Stream stream;
  int64_t pool = 0;
  std::vector<c10::Stream> other_users;

  // A freed block serves the requests that have the same.
  [[nodiscard]] auto kind() const { return std::tuple(stream.device_index(), stream.id(), pool, bytes); }
};

struct Memory {
  struct OfDevice {
    int64_t limit = capacity();
    int64_t in_use = 0;
    fused::cuda::Runtime::Reserved reserved;
  };

  Memory() {
    TORCH_CHECK(base != MAP_FAILED, "the simulated GPU has no room for its addresses");
    madvise(base, kAddresses, MADV_HUGEPAGE);  // They make opening and closing it cheap.
  }

  char* base =
      static_cast<char*>(mmap(nullptr, kAddresses, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  std::map<char*, int64_t> holes{{base, kAddresses}};
  int64_t extent = 0;  // No block has ever reached beyond it.
  int openings = 0;

  std::map<void*, Block> used;
  std::multimap<decltype(std::declval<Block>().kind()), Block> freed;
  std::set<int64_t> pools;
  int64_t last_pool = 0;
  std::array<OfDevice, kDevices> devices;
  std::map<const char*, std::pair<size_t, std::shared_ptr<void>>, std::greater<>> pinned;
};

Memory& memory() {
  static auto* const all = new Memory;  // Never freed, as tensors may outlive any static object.
  return *all;
}

// Eight sizes from each power of two to the next, so that blocks are often reused.
int64_t rounded(size_t bytes) {
  const size_t step = std::max<size_t>(512, std::bit_floor(bytes) / 8);
  return static_cast<int64_t>((bytes + step - 1) / step * step);
}

char* take_addresses(int64_t bytes) {
  auto& holes = memory().holes;
  const auto hole = std::ranges::find_if(holes, [&](const auto& one) { return one.second > bytes; });
  const auto [start, room] = *hole;
  holes.erase(hole);
  holes[start + bytes] = room - bytes;
  memory().extent = std::max(memory().extent, ((start + bytes - memory().base) / kHugePage + 1) * kHugePage);
  return start;
}

void give_addresses_back(char* start, int64_t bytes) {
  auto& holes = memory().holes;
  if (const auto next = holes.extract(start + bytes)) bytes += next.mapped();
  const auto hole = holes.emplace(start, bytes).first;
  if (hole == holes.begin() || std::prev(hole)->first + std::prev(hole)->second != start) return;
  std::prev(hole)->second += bytes;
  holes.erase(hole);
}

void poison(const Block& block) {
  if (block.pool != recording_pool(block.stream)) return;
  enqueue(block.stream, [start = block.start, bytes = block.bytes] { std::memset(start, 0xff, bytes); });
}

void reserve(Block& block) {
  Memory::OfDevice& device = memory().devices[block.stream.device_index()];
  const auto fits = [&] { return device.reserved.now + block.bytes <= device.limit; };
  if (!fits() && !is_recording()) empty_cache(block.stream.device());
  TORCH_CHECK_WITH(OutOfMemoryError, fits(), "CUDA out of memory. Tried to allocate ", block.bytes, " bytes. GPU ",
                   int{block.stream.device_index()}, " is simulated.");
  block.start = take_addresses(block.bytes);
  device.reserved.peak = std::max(device.reserved.peak, device.reserved.now += block.bytes);
  poison(block);
}

class DeviceAllocator final : public c10::Allocator {
 public:
  c10::DataPtr allocate(size_t bytes) override {
    const auto held = lock();
    const c10::Stream stream = current_stream(c10::kCUDA);
    if (bytes == 0) return {nullptr, stream.device()};
    Block block{.bytes = rounded(bytes), .stream = stream, .pool = recording_pool(stream)};
    if (const auto cached = memory().freed.extract(block.kind())) {
      block.start = cached.mapped().start;
    } else {
      reserve(block);
    }
    memory().used.emplace(block.start, block);
    raise_to(counts().most_bytes, memory().devices[stream.device_index()].in_use += block.bytes);
    return {block.start, block.start, &release, stream.device()};
  }

  void copy_data(void* to, const void* from, size_t bytes) const override {
    launch(c10::kCUDA, [=] { std::memcpy(to, from, bytes); });
  }

 private:
  static void release(void* start) {
    const auto held = lock();
    const Block block = memory().used.extract(start).mapped();
    for (const c10::Stream user : block.other_users) make_wait(block.stream, mark(user));
    poison(block);
    memory().devices[block.stream.device_index()].in_use -= block.bytes;
    memory().freed.emplace(block.kind(), block);
  }
};

class PinnedAllocator final : public c10::Allocator {
 public:
  c10::DataPtr allocate(size_t bytes) override {
    const auto held = lock();
    void* const start = c10::alloc_cpu(bytes + 1);
    memory().pinned[static_cast<char*>(start)] = {bytes + 1, std::shared_ptr<void>(start, c10::free_cpu)};
    return {start, start, &release, c10::kCPU};
  }

  void copy_data(void* to, const void* from, size_t bytes) const override { default_copy_data(to, from, bytes); }

 private:
  static void release(void* start) {
    const auto held = lock();
    memory().pinned.erase(static_cast<char*>(start));
  }
};

}  // namespace

c10::Allocator& device_allocator() {
  static auto* const allocator = new DeviceAllocator;
  return *allocator;
}

OpenMemory::OpenMemory() {
  if (memory().openings++ == 0) mprotect(memory().base, memory().extent, PROT_READ | PROT_WRITE);
}

OpenMemory::~OpenMemory() {
  if (--memory().openings == 0) mprotect(memory().base, memory().extent, PROT_NONE);
}

void record_stream(const c10::DataPtr& data, c10::Stream stream) {
  const auto held = lock();
  if (!data) return;
  Block& block = memory().used.at(data.get());
  if (stream != block.stream) block.other_users.push_back(stream);
}

int64_t new_pool() {
  const auto held = lock();
  return *memory().pools.insert(++memory().last_pool).first;
}

void drop_pool(int64_t pool) {
  const auto held = lock();
  memory().pools.erase(pool);
}

int64_t capacity() {
  const char* const mib = std::getenv("HFTA_SIMULATED_GPU_MIB");
  return (mib ? std::stoll(mib) : 4096) << 20;
}

void set_limit(c10::Device device, int64_t bytes) {
  const auto held = lock();
  memory().devices[with_index(device).index()].limit = std::min(bytes, capacity());
}

fused::cuda::Runtime::Reserved& reserved(c10::Device device) {
  return memory().devices[with_index(device).index()].reserved;
}

void empty_cache(c10::Device device) {
  const auto held = lock();
  wait_for_device(device);
  std::erase_if(memory().freed, [&](const auto& entry) {
    const Block& block = entry.second;
    if (block.stream.device() != with_index(device) || memory().pools.contains(block.pool)) return false;
    give_addresses_back(block.start, block.bytes);
    reserved(device).now -= block.bytes;
    return true;
  });
}

c10::Allocator& pinned_allocator() {
  static auto* const allocator = new PinnedAllocator;
  return *allocator;
}

std::shared_ptr<void> pinned_block(const void* address) {
  const auto held = lock();
  const auto* const byte = static_cast<const char*>(address);
  const auto found = memory().pinned.lower_bound(byte);
  if (found == memory().pinned.end() || byte >= found->first + found->second.first) return nullptr;
  return found->second.second;
}

}  // namespace hfta::simulated
