#include "search/settings.h"

#include <array>

namespace hfta::search {

std::string_view to_text(Method method) {
  constexpr std::array<std::string_view, 4> kNames = {"grid", "random", "bayes", "hyperband"};
  return kNames.at(static_cast<size_t>(method));
}

int64_t max_epochs(const Settings& settings, const Params& params) {
  if (settings.method == Method::kHyperband) return settings.hyperband.max_epochs;
  const auto found = params.find(settings.epochs_parameter);
  const auto* epochs = found == params.end() ? nullptr : std::get_if<int64_t>(&found->second);
  return epochs != nullptr ? *epochs : settings.epochs;
}

}  // namespace hfta::search
