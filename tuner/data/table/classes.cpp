#include "tuner/data/table/classes.h"

#include <fmt/format.h>

#include <algorithm>

#include "tuner/base/error.h"
#include "tuner/base/suggest.h"
#include "tuner/base/unicode.h"
#include "tuner/data/table/cells.h"

namespace hfta::tuner {
namespace {

void check_has_classes(const Column& target, std::string_view key, const DataSettings& settings) {
  if (!target.categories.empty()) return;
  throw InputError(
      fmt::format("{}regression has no use for `{}`.\nRemove it, or set `task: classification`.", settings.at(), key));
}

// By its text, as a number, or in any letter case.
size_t find_class(const Column& target, const std::string& name, std::string_view key, const DataSettings& settings) {
  const std::vector<std::string>& classes = target.categories;
  const std::optional<double> number = parse_number(name, '.');
  auto found = std::ranges::find(classes, composed(name));
  if (found == classes.end() && number) found = std::ranges::find(classes, level_of(*number));
  if (found == classes.end() && !number) found = std::ranges::find(classes, folded(name), folded);
  if (found != classes.end()) return found - classes.begin();
  std::vector<std::string> shown(classes.size());
  std::ranges::transform(classes, shown.begin(), in_quotes);
  throw InputError(fmt::format("{}`{}` names {}, which is not a class.\nThe classes are: {}.", settings.at(), key,
                               in_quotes(name), list_names(shown)));
}

}  // namespace

std::vector<int64_t> count_classes(const Column& target, std::span<const int64_t> rows) {
  std::vector<int64_t> counts(target.categories.size());
  for (const int64_t row : rows) ++counts[static_cast<size_t>(target.values[row])];
  return counts;
}

void put_positive_last(Column& target, const DataSettings& settings) {
  if (!settings.positive) return;
  check_has_classes(target, "positive", settings);
  if (target.categories.size() != 2) {
    throw InputError(fmt::format("{}`positive` is for two classes, but the target has {}.\nRemove it.", settings.at(),
                                 target.categories.size()));
  }
  if (find_class(target, *settings.positive, "positive", settings) == 1) return;
  std::ranges::reverse(target.categories);
  for (double& value : target.values) value = 1 - value;
}

std::vector<double> weigh_classes(const Column& target, std::span<const int64_t> rows, const DataSettings& settings) {
  if (!settings.balances_classes && settings.class_weights.empty()) return {};
  check_has_classes(target, "class_weights", settings);
  std::vector<double> weights;
  for (const int64_t count : count_classes(target, rows)) {
    const auto even_share = static_cast<double>(rows.size()) / static_cast<double>(target.categories.size());
    weights.push_back(settings.balances_classes && count > 0 ? even_share / static_cast<double>(count) : 1);
  }
  for (const auto& [name, weight] : settings.class_weights) {
    weights[find_class(target, name, "class_weights", settings)] = weight;
  }
  return weights;
}

}  // namespace hfta::tuner
