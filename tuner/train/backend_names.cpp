#include "tuner/train/backend_names.h"

#include <algorithm>
#include <map>

namespace hfta::tuner {
namespace {

const std::map<std::string, fused::Backend> kBackends = {{"lanes", fused::Backend::kLanes},
                                                         {"aten", fused::Backend::kAten},
                                                         {"unfused", fused::Backend::kUnfused},
                                                         {"cuda", fused::Backend::kCuda}};

}  // namespace

std::string to_text(fused::Backend backend) {
  return std::ranges::find_if(kBackends, [&](const auto& entry) { return entry.second == backend; })->first;
}

fused::Backend backend_from_text(const std::string& text) { return kBackends.at(text); }

}  // namespace hfta::tuner
