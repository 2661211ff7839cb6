#include "fused/core/device.h"
#include "fused/state/store.h"

#include <ATen/ops/stack.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/where.h>
#include <ATen/ops/zeros.h>
#include <c10/core/GradMode.h>

#include <map>

namespace hfta::fused {
namespace {

// Slots that are not wanted cross too if they lie between those that are, up to this size in all.
constexpr int64_t kMostBytesAtOnce = int64_t{64} << 20;

// Host copies of the memory that some tensors on a GPU have for a range of slots.
class Window {
 public:
  Window(int64_t first, int64_t count) : first_(first), count_(count) {}

  // As [count, ...].
  at::Tensor part_of(const at::Tensor& all) {
    const at::Tensor part = all.narrow(0, first_, count_);
    if (all.is_cpu() || all.numel() == 0) return part.cpu();
    const auto length = static_cast<int64_t>(all.storage().nbytes() / all.itemsize());
    const bool is_slot_after_slot = all.stride(0) * all.size(0) == length;
    const int64_t start = is_slot_after_slot ? first_ * all.stride(0) : 0;
    at::Tensor& copy = copies_[all.storage().unsafeGetStorageImpl()];
    if (!copy.defined())
      copy = all.as_strided({is_slot_after_slot ? count_ * all.stride(0) : length}, {1}, start).cpu();
    return copy.as_strided(part.sizes(), part.strides(), part.storage_offset() - start);
  }

 private:
  int64_t first_, count_;
  std::map<const c10::StorageImpl*, at::Tensor> copies_;
};

}  // namespace

std::vector<std::vector<at::Tensor>> copy_to_host(std::span<const at::Tensor> tensors, std::span<const int64_t> slots) {
  int64_t slot_bytes = 1;
  for (const at::Tensor& all : tensors) slot_bytes += static_cast<int64_t>(all.nbytes()) / all.size(0);
  std::vector<std::vector<at::Tensor>> copies(tensors.size());
  for (size_t first = 0, end = 0; first < slots.size(); first = end) {
    const auto is_near = [&](size_t place) {
      return slots[place] > slots[place - 1] && (slots[place] - slots[first]) * slot_bytes < kMostBytesAtOnce;
    };
    for (end = first + 1; end < slots.size() && is_near(end);) ++end;
    Window window(slots[first], slots[end - 1] - slots[first] + 1);
    for (size_t i = 0; i < tensors.size(); ++i) {
      const at::Tensor part = window.part_of(tensors[i]);
      for (size_t place = first; place < end; ++place) {
        copies[i].push_back(part[slots[place] - slots[first]].clone(at::MemoryFormat::Contiguous));
      }
    }
  }
  return copies;
}

std::vector<std::vector<at::Tensor>> copy_on_device(std::span<const at::Tensor> tensors,
                                                    std::span<const int64_t> slots) {
  std::vector<std::vector<at::Tensor>> copies;
  at::Tensor index = at::tensor(at::IntArrayRef(slots.data(), slots.size()));
  for (const at::Tensor& all : tensors) {
    index = index.to(all.device());
    copies.push_back(all.index_select(0, index).unbind(0));
  }
  return copies;
}

void copy_in(const at::Tensor& all, std::span<const int64_t> slots, std::span<const at::Tensor> parts) {
  const c10::NoGradGuard no_grad;
  for (size_t first = 0, end = 0; first < slots.size(); first = end) {
    const auto follows = [&](size_t place) {
      return slots[place] == slots[place - 1] + 1 && parts[place].device() == parts[first].device();
    };
    for (end = first + 1; !all.is_cpu() && end < slots.size() && follows(end);) ++end;
    const auto count = static_cast<int64_t>(end - first);
    const at::Tensor joined = count == 1 ? parts[first] : at::stack({&parts[first], end - first});
    all.narrow(0, slots[first], count).copy_(joined);
  }
}

void copy_slots(std::span<const at::Tensor> from, std::span<const at::Tensor> to, std::span<const int64_t> slots) {
  if (from[0].is_cpu()) {
    for (size_t i = 0; i < from.size(); ++i) {
      for (const int64_t slot : slots) to[i][slot].copy_(from[i][slot]);
    }
    return;
  }
  const bool pins = pins_for(from[0].device());
  const at::Tensor staged = at::zeros({from[0].size(0)}, at::TensorOptions(at::kBool).pinned_memory(pins));
  for (const int64_t slot : slots) staged.data_ptr<bool>()[slot] = true;
  const at::Tensor is_chosen = staged.to(from[0].device(), at::kBool, /*non_blocking=*/pins);
  for (size_t i = 0; i < from.size(); ++i) {
    std::vector<int64_t> by_slot(from[i].dim(), 1);
    by_slot[0] = -1;
    at::Tensor target = to[i];
    at::where_out(target, is_chosen.view(by_slot), from[i], to[i]);
  }
}

}  // namespace hfta::fused
