#include "fused/cpu/lanes/workspace.h"

namespace hfta::fused {

std::vector<cpu::CopyRun> copy_runs_of(const at::Tensor& indices, int64_t first, int64_t count) {
  const at::Tensor in_order = indices.contiguous();
  const std::span all(in_order.const_data_ptr<int32_t>(), in_order.numel());
  std::vector<cpu::CopyRun> runs;
  for (int32_t to = 0; to < std::ssize(all); ++to) {
    const auto from = static_cast<int32_t>(all[to] - first);
    if (from < 0 || from >= count) continue;
    cpu::CopyRun* last = runs.empty() ? nullptr : &runs.back();
    if (last && last->to + last->count == to && (last->count == 1 || all[to] - all[to - 1] == last->step)) {
      last->step = all[to] - all[to - 1];
      ++last->count;
    } else {
      runs.push_back({.to = to, .from = from, .count = 1});
    }
  }
  return runs;
}

}  // namespace hfta::fused
