#include "fused/core/allocator.h"

#include <c10/core/CPUAllocator.h>
#include <c10/core/impl/alloc_cpu.h>
#include <c10/util/Exception.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdlib>
#include <limits>
#include <new>

#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "fused/core/host.h"

namespace hfta::fused {

struct HostTensorCount::Tally {
  std::atomic<int64_t> bytes = 0;
  int64_t peak = 0;  // Only the counting thread touches it.
};

namespace {

thread_local const std::shared_ptr<HostTensorCount::Tally>* thread_tally = nullptr;

// It lies just before a tensor's memory, and its size keeps that aligned as LibTorch expects.
struct alignas(64) BlockHeader {
  int64_t bytes = 0;
  std::shared_ptr<HostTensorCount::Tally> tally;
  void* block = nullptr;  // What to free.
  std::array<char, 24> unused{};
  const void* self = this;  // Last, where malloc has a number of its own before any other block.
};
static_assert(sizeof(BlockHeader) == 64);

// Null if there is no memory. glibc's aligned allocation looks for more room than it keeps, so it cannot reuse the hole
// that a tensor of the same size left, and the heap would grow with every trial.
BlockHeader* allocate_block(size_t size) {
  size_t room = alignof(BlockHeader) + sizeof(BlockHeader) + size;
  void* const block = std::malloc(room);
  if (block == nullptr) return nullptr;
  void* start = block;
  std::align(alignof(BlockHeader), sizeof(BlockHeader) + size, start, room);
  return new (start) BlockHeader{.bytes = static_cast<int64_t>(size), .block = block};
}

// glibc keeps freed blocks for the thread that had them, where they count as resident and no other thread can use them.
void keep_freed_blocks_below([[maybe_unused]] int64_t bytes) {
#ifdef __GLIBC__
  const auto threshold = static_cast<int>(std::clamp<int64_t>(bytes, 128 << 10, 32 << 20));  // glibc's own range.
  mallopt(M_MMAP_THRESHOLD, threshold);
  mallopt(M_TRIM_THRESHOLD, 2 * threshold);
  // A thread's heaps hold 64 MiB each. With less padding, every step would unmap them and fault them in again.
  mallopt(M_TOP_PAD, 2 * threshold >= (64 << 20) ? 2 * threshold : 128 << 10);
#endif
}

void give_freed_blocks_back() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

class LimitedAllocator final : public c10::Allocator {
 public:
  static void set_limit(int64_t bytes) {
    limit_ = bytes;
    // Each thread may overshoot by a step, and hold back two more.
    step_ = bytes / 512;
    keep_freed_blocks_below(step_);
    give_freed_blocks_back();
    own_besides_tensors_ = std::max<int64_t>(0, resident_memory().own - tensor_bytes_);
  }

  static void lift_limit() { limit_ = std::numeric_limits<int64_t>::max(); }

  static int64_t limit() { return limit_; }

  static int64_t tensor_bytes() { return tensor_bytes_; }

  c10::DataPtr allocate(size_t size) override {
    if (size == 0) return {nullptr, nullptr, &release, c10::kCPU};
    const auto bytes = static_cast<int64_t>(size);
    if (size > static_cast<size_t>(limit_)) refuse(size);
    tensor_bytes_ += bytes;  // First, so that two threads cannot take the same room.
    BlockHeader* header = has_room_for(bytes) ? allocate_block(size) : nullptr;
    if (header == nullptr) {
      tensor_bytes_ -= bytes;
      refuse(size);
    }
    if (thread_tally != nullptr) {
      header->tally = *thread_tally;
      header->tally->peak = std::max(header->tally->peak, header->tally->bytes += bytes);
    }
    return {header + 1, header + 1, &release, c10::kCPU};
  }

  [[nodiscard]] c10::DeleterFnPtr raw_deleter() const override { return &release_any; }

  void copy_data(void* to, const void* from, size_t count) const override { default_copy_data(to, from, count); }

 private:
  static void release(void* data) {
    if (data == nullptr) return;
    BlockHeader* header = static_cast<BlockHeader*>(data) - 1;
    const int64_t bytes = header->bytes;
    if (header->tally) header->tally->bytes -= bytes;
    void* const block = header->block;
    std::destroy_at(header);
    std::free(block);
    tensor_bytes_ -= bytes;
  }

  // oneDNN frees through the allocator of the moment, also what it took before this one was set.
  static void release_any(void* data) {
    const bool is_ours = data != nullptr && static_cast<void**>(data)[-1] == static_cast<BlockHeader*>(data) - 1;
    is_ours ? release(data) : c10::free_cpu(data);
  }

  // The count knows of tensors whose pages are yet to be written, and the system of all that is not a tensor.
  static bool would_fit(int64_t bytes) {
    const Resident resident = resident_memory();
    return resident.files + std::max(resident.own + bytes, own_besides_tensors_ + tensor_bytes_) <= limit_;
  }

  static bool has_room_for(int64_t bytes) {
    thread_local int64_t unchecked = 0;
    if (unchecked += bytes; unchecked < step_) return true;
    unchecked = 0;
    if (would_fit(bytes)) return true;
    give_freed_blocks_back();
    return would_fit(bytes);
  }

  [[noreturn]] static void refuse(size_t size) {
    constexpr double kMib = 1 << 20;
    C10_THROW_ERROR(OutOfMemoryError,
                    fmt::format("out of memory: no room for {:.1f} MiB more within the host's {:.0f} MiB",
                                static_cast<double>(size) / kMib, static_cast<double>(limit_) / kMib));
  }

  static inline std::atomic<int64_t> tensor_bytes_ = 0;
  static inline int64_t limit_ = std::numeric_limits<int64_t>::max();
  static inline int64_t step_ = 0;                 // A thread asks the system again after allocating this much.
  static inline int64_t own_besides_tensors_ = 0;  // When the limit was set.
};

}  // namespace

void limit_host_memory(int64_t bytes) {
  static auto* const allocator = new LimitedAllocator;  // Never freed, as tensors may outlive any static object.
  LimitedAllocator::set_limit(bytes);
  c10::SetCPUAllocator(allocator);
}

void lift_host_memory_limit() { LimitedAllocator::lift_limit(); }

int64_t host_memory_in_use() {
  give_freed_blocks_back();
  return resident_memory().total();
}

int64_t host_room() { return LimitedAllocator::limit() - host_memory_in_use(); }

int64_t host_tensor_bytes() { return LimitedAllocator::tensor_bytes(); }

HostTensorCount::HostTensorCount() : tally_(std::make_shared<Tally>()) { thread_tally = &tally_; }
HostTensorCount::~HostTensorCount() { thread_tally = nullptr; }

int64_t HostTensorCount::peak_bytes() const { return tally_->peak; }

}  // namespace hfta::fused
