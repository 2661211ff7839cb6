#include "tuner/coordinate/recovery.h"

#include <span>

#include "common/spelling.h"
#include "fused/registry.h"
#include "tuner/train/job.h"

namespace hfta::tuner {

std::vector<storage::Array> successors(const storage::Array& array, const storage::Results& results,
                                       bool was_out_of_memory, const std::string& kernels) {
  const std::string& backend = array.backend;
  std::vector<storage::Array> arrays;
  const auto add = [&](const std::string& kind, std::span<const storage::Member> members) {
    if (members.empty()) return;
    const int64_t share = array.planned_bytes / std::ssize(array.members) * std::ssize(members);
    arrays.push_back({.backend = kind,
                      .members = {members.begin(), members.end()},
                      .device = array.device,
                      .planned_bytes = fused::largest_pack(kind) > 0 ? array.planned_bytes : share});
  };

  if (array.members.size() > 1) {
    std::vector<storage::Member> left = array.members;
    std::erase_if(left, [&](const auto& m) { return !has_work(results.runs[m.trial][m.run], m.epochs); });
    add(backend, std::span(left).first(left.size() / 2));
    add(backend, std::span(left).subspan(left.size() / 2));
  } else if (const auto lighter = fused::lighter_backend(backend, kernels); lighter && was_out_of_memory) {
    add(*lighter, array.members);
  }
  return arrays;
}

std::string advice_on_memory(const std::string& backend) {
  const std::string advice =
      ". It does not fit alone. Resume with " + spelling.flag("retry_failed") + " and more " + spell("memory");
  if (fused::largest_pack(backend) == 0) return advice + ".";
  return advice + ", or with " + spell("kernels", "auto") +
         ", since a lane pack is as large for one trial as for all its lanes.";
}

}  // namespace hfta::tuner
