#include "tuner/sweep/catalog.h"

#include <algorithm>

namespace hfta::tuner {
namespace {

using search::Condition;
using T = TrialSettings;

constexpr Limits kShare = {.min = 0, .max = 1};
constexpr Limits kBelowOne = {.min = 0, .max = 1, .below_max = true};

Condition is(std::string name, const std::vector<std::string>& words) {
  return {.name = std::move(name), .values = {words.begin(), words.end()}};
}

Condition is_not(std::string name, search::Value value) {
  return {.name = std::move(name), .values = {std::move(value)}, .negated = true};
}

// The defaults of optimizers and of the step schedule are PyTorch's, and those of models the HFTA paper's.
std::vector<ParameterSpec> make_catalog() {
  const Condition has_layers = is_not("depth", int64_t{0});
  const Condition attends = is("model", {"transformer", "bert"});
  const Condition generates = is("model", {"dcgan"});
  // clang-format off
  return {
      {.name = "model", .field = &T::model, .fallback = "mlp",
       .words = {"mlp", "tabular", "layers", "lenet", "resnet18", "mobilenet_v3", "transformer", "bert", "pointnet", "dcgan"},
       .other_names = {"architecture"}},
      {.name = "depth", .field = &T::depth, .fallback = int64_t{2}, .fallback_by = {{"bert", int64_t{8}}},
       .limits = {.min = 0, .max = 10'000}, .conditions = {is("model", {"mlp", "tabular", "resnet18", "transformer", "bert"})},
       .other_names = {"layers", "num_layers", "n_layers", "hidden_layers", "blocks"}},
      {.name = "width", .field = &T::width, .fallback = int64_t{64},
       .fallback_by = {{"lenet", int64_t{16}}, {"transformer", int64_t{128}}, {"bert", int64_t{512}}},
       .limits = kAtLeastOne,
       .conditions = {is("model", {"mlp", "tabular", "lenet", "resnet18", "transformer", "bert", "pointnet", "dcgan"}),
                      has_layers},
       .other_names = {"hidden", "hidden_size", "hidden_dim", "units", "layer_size", "d_model"}},
      {.name = "activation", .field = &T::activation, .fallback = "relu",
       .words = {"relu", "leaky_relu", "elu", "gelu", "silu", "tanh", "sigmoid"},
       .conditions = {is("model", {"mlp", "tabular"}), has_layers}, .other_names = {"activation_function", "nonlinearity"}},
      {.name = "dropout", .field = &T::dropout, .fallback = 0.0,
       .fallback_by = {{"mobilenet_v3", 0.2}, {"bert", 0.1}, {"pointnet", 0.3}}, .limits = kShare,
       .conditions = {is("model", {"mlp", "tabular", "mobilenet_v3", "transformer", "bert", "pointnet"}), has_layers},
       .other_names = {"dropout_rate"}},
      {.name = "bins", .field = &T::bins, .fallback = int64_t{8}, .limits = {.min = 0, .max = kMostBins},
       .conditions = {is("model", {"tabular"})}, .other_names = {"n_bins", "num_bins"}},
      {.name = "splits", .field = &T::splits, .fallback = int64_t{24}, .limits = {.min = 0, .max = kMostSplits},
       .conditions = {is("model", {"tabular"})}},
      {.name = "l1", .field = &T::l1, .fallback = 0.0, .limits = kAtLeastZero, .conditions = {is("model", {"tabular"})}},
      {.name = "link", .field = &T::link, .fallback = "identity", .words = {"identity", "log"},
       .conditions = {is("model", {"tabular"})}, .task = TaskKind::kRegression, .other_names = {"target_transform"}},
      {.name = "width_multiplier", .field = &T::width_multiplier, .fallback = 1.0, .limits = kAboveZero,
       .conditions = {is("model", {"mobilenet_v3"})}, .other_names = {"width_mult"}},
      {.name = "heads", .field = &T::heads, .fallback = int64_t{2}, .fallback_by = {{"bert", int64_t{8}}},
       .limits = kAtLeastOne, .conditions = {attends}, .other_names = {"nhead", "num_heads", "n_heads"}},
      {.name = "feedforward", .field = &T::feedforward, .fallback = int64_t{128},
       .fallback_by = {{"bert", int64_t{2048}}}, .limits = kAtLeastOne, .conditions = {attends},
       .other_names = {"dim_feedforward", "intermediate_size"}},
      {.name = "transform_penalty", .field = &T::transform_penalty, .fallback = 1e-3, .limits = kAtLeastZero,
       .conditions = {is("model", {"pointnet"})}},
      {.name = "latent", .field = &T::latent, .fallback = int64_t{100}, .limits = {.min = 1, .max = kMostLatent},
       .conditions = {generates}, .other_names = {"latent_dim", "nz"}},

      {.name = "optimizer", .field = &T::optimizer, .fallback = "adam",
       .words = {"sgd", "adam", "adamw", "rmsprop", "adadelta"}, .other_names = {"optim", "optimizer_type"}},
      {.name = "lr", .field = &T::lr, .fallback = 1e-3,
       .fallback_by = {{"rmsprop", 1e-2}, {"adadelta", 1.0}, {"dcgan", 2e-4}},
       .limits = kAtLeastZero, .other_names = {"learning_rate"}},
      {.name = "weight_decay", .field = &T::weight_decay, .fallback = 0.0, .fallback_by = {{"adamw", 1e-2}},
       .limits = kAtLeastZero, .other_names = {"wd", "l2"}},
      {.name = "momentum", .field = &T::momentum, .fallback = 0.0, .limits = kAtLeastZero,
       .conditions = {is("optimizer", {"sgd", "rmsprop"})}},
      {.name = "nesterov", .field = &T::nesterov, .fallback = false,
       .conditions = {is("optimizer", {"sgd"}), is_not("momentum", 0.0)}},
      {.name = "beta1", .field = &T::beta1, .fallback = 0.9, .fallback_by = {{"dcgan", 0.5}}, .limits = kBelowOne,
       .conditions = {is("optimizer", {"adam", "adamw"})}, .other_names = {"betas"}},
      {.name = "beta2", .field = &T::beta2, .fallback = 0.999, .limits = kBelowOne,
       .conditions = {is("optimizer", {"adam", "adamw"})}},
      {.name = "alpha", .field = &T::alpha, .fallback = 0.99, .limits = kShare,
       .conditions = {is("optimizer", {"rmsprop"})}},
      {.name = "rho", .field = &T::rho, .fallback = 0.9, .limits = kShare,
       .conditions = {is("optimizer", {"adadelta"})}},
      {.name = "eps", .field = &T::eps, .fallback = 1e-8, .fallback_by = {{"adadelta", 1e-6}}, .limits = kAtLeastZero,
       .conditions = {is_not("optimizer", "sgd")}, .other_names = {"epsilon"}},
      {.name = "clip_norm", .field = &T::clip_norm, .fallback = 0.0, .limits = kAtLeastZero, .none = 0.0,
       .other_names = {"clip", "grad_clip", "max_grad_norm", "clip_grad_norm", "gradient_clip_val"}},
      {.name = "decay_biases", .field = &T::decay_biases, .fallback = true, .other_names = {"decay_norms", "no_decay"}},
      {.name = "accumulate", .field = &T::accumulate, .fallback = int64_t{1}, .limits = kAtLeastOne,
       .other_names = {"accumulate_grad_batches", "gradient_accumulation_steps"}},
      {.name = "ema", .field = &T::ema, .fallback = 0.0, .limits = kBelowOne, .none = 0.0, .other_names = {"ema_decay"}},
      {.name = "generator_lr", .field = &T::generator_lr, .limits = kAtLeastZero, .conditions = {generates}},
      {.name = "generator_beta1", .field = &T::generator_beta1, .limits = kBelowOne,
       .conditions = {generates, is("optimizer", {"adam", "adamw"})}},

      {.name = "schedule", .field = &T::schedule, .fallback = "constant",
       .words = {"constant", "step", "exponential", "cosine", "linear", "one_cycle", "plateau"}, .none = "constant",
       .other_names = {"lr_scheduler", "lr_schedule"}},
      {.name = "step_size", .field = &T::step_size, .fallback = int64_t{10}, .limits = kAtLeastOne,
       .conditions = {is("schedule", {"step"})}},
      {.name = "gamma", .field = &T::gamma, .fallback = 0.1, .fallback_by = {{"exponential", 0.95}},
       .limits = kAtLeastZero, .conditions = {is("schedule", {"step", "exponential", "plateau"})},
       .other_names = {"lr_decay"}},
      {.name = "interval", .field = &T::interval, .fallback = "epoch", .words = {"epoch", "step"},
       .conditions = {is("schedule", {"cosine", "linear"})}},
      {.name = "lr_floor", .field = &T::lr_floor, .fallback = 0.0, .limits = kShare,
       .conditions = {is("schedule", {"cosine", "linear", "plateau"})}, .other_names = {"min_lr", "eta_min"}},
      {.name = "plateau_epochs", .field = &T::plateau_epochs, .fallback = int64_t{10}, .limits = kAtLeastZero,
       .conditions = {is("schedule", {"plateau"})}},
      {.name = "warmup_epochs", .field = &T::warmup_epochs, .fallback = 0.0, .limits = kAtLeastZero, .none = 0.0,
       .other_names = {"warmup", "warmup_steps"}},

      {.name = "label_smoothing", .field = &T::label_smoothing, .fallback = 0.0, .limits = kShare,
       .task = TaskKind::kClassification},
      {.name = "precision", .field = &T::precision, .fallback = "fp32", .words = {"fp32", "tf32", "bf16", "fp16"},
       .other_names = {"dtype", "amp", "mixed_precision"}},
      {.name = "batch_size", .field = &T::batch_size, .fallback = int64_t{32},
       .fallback_by = {{"resnet18", int64_t{128}}, {"mobilenet_v3", int64_t{1024}}, {"dcgan", int64_t{128}}},
       .limits = kAtLeastOne, .other_names = {"batch", "bs"}},
      {.name = "epochs", .field = &T::epochs, .fallback = int64_t{20}, .limits = {.min = 1, .max = 1e9},
       .other_names = {"num_epochs", "n_epochs", "max_epochs"}},
      {.name = "seed", .field = &T::seed, .limits = kAtLeastZero, .other_names = {"random_seed", "random_state"}},
  };
  // clang-format on
}

}  // namespace

bool ParameterSpec::is_integer() const {
  return std::holds_alternative<int64_t T::*>(field) || std::holds_alternative<uint64_t T::*>(field);
}

const std::vector<ParameterSpec>& catalog() {
  static const std::vector<ParameterSpec> kCatalog = make_catalog();
  return kCatalog;
}

const ParameterSpec* find_spec(std::string_view name) {
  constexpr std::string_view kNameOfGroup = ".name";
  if (name.ends_with(kNameOfGroup)) name.remove_suffix(kNameOfGroup.size());
  const auto found = std::ranges::find(catalog(), last_part(name), &ParameterSpec::name);
  return found == catalog().end() ? nullptr : &*found;
}

const ParameterSpec* find_spec(const Sweep& sweep, const std::string& name) {
  if (!sweep.data) return nullptr;
  if (sweep.own_model && is_own_parameter(*sweep.own_model, name)) return own_spec(*sweep.own_model, name);
  const ParameterSpec* of_layers = find_layer_spec(sweep.layers, name);
  return of_layers != nullptr ? of_layers : find_spec(name);
}

search::Params catalog_defaults() {
  search::Params defaults;
  for (const ParameterSpec& spec : catalog()) {
    if (!std::holds_alternative<std::monostate>(spec.fallback)) defaults[spec.name] = spec.fallback;
    for (const auto& [word, value] : spec.fallback_by) defaults[word + "." + spec.name] = value;
  }
  return defaults;
}

search::Value read_value(const Node& node, const std::string& name, const ParameterSpec* spec) {
  if (spec == nullptr) return read_untyped(node);
  const bool says_none = node.is_null() || lower_case(node.text) == "none";
  if (says_none && !std::holds_alternative<std::monostate>(spec->none)) return spec->none;
  if (spec->is_real()) return read_real(node, name, spec->limits);
  if (spec->is_integer()) return read_integer(node, name, spec->limits);
  if (spec->words.empty()) return read_flag(node, name);
  return spec->words[read_word(node, name, spec->words)];
}

}  // namespace hfta::tuner
