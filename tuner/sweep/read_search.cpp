#include "tuner/sweep/read_settings.h"

#include <fmt/format.h>

#include "search/bands.h"
#include "search/plan.h"
#include "search/proposer.h"
#include "tuner/sweep/yaml/scalars.h"

namespace hfta::tuner {
namespace {

using search::Method;

constexpr Limits kOneToAMillion = {.min = 1, .max = 1e6};

search::HyperbandSettings read_hyperband(const Node& node) {
  check_keys(node, "hyperband", {"max_epochs", "min_epochs", "eta"});
  search::HyperbandSettings settings;
  if (const Node* n = node.get("max_epochs")) settings.max_epochs = read_integer(*n, "max_epochs", kOneToAMillion);
  if (const Node* n = node.get("eta")) settings.eta = read_integer(*n, "eta", {.min = 2});
  if (const Node* n = node.get("min_epochs")) {
    settings.min_epochs = read_integer(*n, "min_epochs", kAtLeastOne);
    if (settings.min_epochs > settings.max_epochs) {
      fail(*n, fmt::format("min_epochs is above max_epochs: {} and {}.", settings.min_epochs, settings.max_epochs),
           "Lower the one or raise the other.");
    }
  }
  return settings;
}

search::EarlyTerminate read_early_terminate(const Node& node, Remarks& remarks) {
  check_keys(node, "early_terminate", {"type", "min_iter", "max_iter", "s", "eta", "strict"});
  if (const Node* n = node.get("type")) (void)read_word(*n, "the type of early_terminate", {"hyperband"});
  const Limits epochs = {.min = 1, .max = 1e15};
  search::EarlyTerminate settings;
  if (const Node* n = node.get("min_iter")) settings.min_iter = read_integer(*n, "min_iter", epochs);
  if (const Node* n = node.get("max_iter")) settings.max_iter = read_integer(*n, "max_iter", epochs);
  if (const Node* n = node.get("s")) settings.s = read_integer(*n, "s", kAtLeastOne);
  if (const Node* n = node.get("eta")) settings.eta = read_real(*n, "eta", {.min = 1, .above_min = true});
  if (const Node* n = node.get("strict")) settings.strict = read_flag(*n, "strict");

  const bool from_max = settings.max_iter > 0 && settings.s > 0;
  if (!from_max && settings.min_iter == 0) {
    fail(node, "early_terminate does not say when to stop trials.", "Give it min_iter, or both max_iter and s.");
  }
  if (from_max && settings.min_iter > 0) remarks.notice(node, "max_iter and s set the bands, so min_iter is not used.");
  if (!from_max && settings.max_iter + settings.s > 0) {
    remarks.notice(node, "min_iter sets the bands: max_iter and s are used only together.");
  }
  if (from_max) {
    settings.min_iter = 0;
  } else {
    settings.max_iter = settings.s = 0;
  }
  if (search::band_epochs(settings).empty()) {
    fail(node, "early_terminate has no bands, since max_iter / eta is below 1.", "Raise max_iter or lower eta.");
  }
  return settings;
}

// A smaller round learns sooner, and a larger one fills wider arrays.
int64_t default_round_size(const search::Settings& settings) {
  if (settings.method == Method::kBayes) return 16;
  return settings.target ? 32 : 256;
}

void remark_on_size(const Node& root, const Sweep& sweep, Remarks& remarks) {
  const search::Settings& settings = sweep.search;
  const Node& node = *root.get(settings.run_cap ? "run_cap" : "method");
  const auto count = search::count_configurations(settings);
  const std::string size = count == search::Grid::kVast ? "over 9e18" : fmt::to_string(count.value_or(0));
  if (settings.method == Method::kGrid) {
    if (settings.run_cap && settings.run_cap < count) {
      remarks.notice(
          node, fmt::format("the grid has {} points, so {} of them are drawn at random.", size, *settings.run_cap));
    }
    return;
  }
  const auto wanted = search::trial_budget(settings);
  if (count && (!wanted || count < wanted)) {
    remarks.notice(node,
                   fmt::format("there {} {} possible configuration{} and none is repeated, so the sweep ends there.",
                               count == 1 ? "is only"
                               : wanted   ? "are only"
                                          : "are",
                               size, count == 1 ? "" : "s"));
  } else if (!wanted && !settings.target && !sweep.time_limit) {
    remarks.notice(node, "with no run_cap, time_limit or metric.target, the sweep runs until it is stopped.");
  } else if (settings.method == Method::kBayes && wanted && wanted <= settings.round_size) {
    remarks.warn(node,
                 fmt::format("all {} trials are in the first round, which is drawn at random. For bayes to learn, "
                             "raise run_cap or lower round_size.",
                             *wanted));
  }
}

void warn_of_late_bands(const Node& node, const search::Settings& settings, Remarks& remarks) {
  const search::Parameter* epochs = find_parameter(settings.space, settings.epochs_parameter);
  if (epochs != nullptr && search::count_values(epochs->distribution) != 1) return;
  const int64_t first = search::band_epochs(*settings.early_terminate).front();
  const int64_t last = search::max_epochs(settings, search::draw(settings.space, 0));
  if (first < last) return;
  remarks.warn(node, fmt::format("the first band is at epoch {}, but trials end at epoch {}, so none stops early.",
                                 first, last));
}

}  // namespace

void read_search(const Node& root, Sweep& sweep, Remarks& remarks) {
  search::Settings& settings = sweep.search;
  const Node* method = root.get("method");
  if (method == nullptr)
    fail(root, "the sweep has no method.", "Add `method: grid`, `random`, `bayes` or `hyperband`.");
  settings.method = static_cast<Method>(read_word(*method, "method", {"grid", "random", "bayes", "hyperband"}));
  sweep.places["method"] = method->place;

  if (const Node* n = root.get("run_cap")) settings.run_cap = read_integer(*n, "run_cap", kAtLeastOne);
  settings.round_size = default_round_size(settings);
  if (const Node* n = root.get("round_size")) settings.round_size = read_integer(*n, "round_size", kOneToAMillion);
  if (const Node* n = root.get("hyperband")) {
    const search::HyperbandSettings hyperband = read_hyperband(*n);
    if (settings.method == Method::kHyperband) {
      settings.hyperband = hyperband;
    } else {
      remarks.warn(*n, "this is not used without `method: hyperband`. To stop trials early, use early_terminate.");
    }
  }

  const Node* parameters = root.find("parameters");
  if (parameters == nullptr)
    fail(root, "the sweep has no parameters.", "Add a `parameters` section that lists what to try.");
  read_space(*parameters, sweep, remarks);
  if (const Node* n = root.get("try_first")) settings.try_first = read_try_first(*n, sweep, remarks);
  if (const Node* n = root.get("early_terminate")) {
    settings.early_terminate = read_early_terminate(*n, remarks);
    if (sweep.data) warn_of_late_bands(*n, settings, remarks);
  }
  if (!sweep.own_model || !sweep.own_model->has_search) remark_on_size(root, sweep, remarks);
}

}  // namespace hfta::tuner
