#pragma once

#include <cstdint>
#include <string>

#include "search/value.h"
#include "tuner/sweep/sweep.h"

namespace hfta::tuner {

// All parameters of one trial. Those that the trial does not use hold their defaults.
struct TrialSettings {
  std::string model;
  int64_t width = 0;
  int64_t depth = 0;
  std::string activation;  // relu, leaky_relu, elu, gelu, silu, tanh or sigmoid
  double dropout = 0;
  int64_t bins = 0;
  int64_t splits = 0;
  double l1 = 0;
  std::string link;  // identity or log
  double width_multiplier = 0;
  int64_t heads = 0;
  int64_t feedforward = 0;
  int64_t latent = 0;
  double transform_penalty = 0;
  LayerList layers;  // With their values, if the model is `layers`.

  std::string optimizer;  // sgd, adam, adamw, rmsprop or adadelta
  double lr = 0;
  double weight_decay = 0;
  double momentum = 0;
  bool nesterov = false;
  double beta1 = 0;
  double beta2 = 0;
  double alpha = 0;
  double rho = 0;
  double eps = 0;
  double clip_norm = 0;      // 0 does not clip.
  bool decay_biases = true;  // Whether weight decay reaches weights of fewer than two axes.
  int64_t accumulate = 1;
  double ema = 0;
  double generator_lr = 0;  // A GAN's `lr` and `beta1` are its discriminator's, and the defaults of these two.
  double generator_beta1 = 0;

  std::string schedule;  // constant, step, exponential, cosine, linear, one_cycle or plateau
  int64_t step_size = 0;
  double gamma = 0;
  std::string interval;  // epoch or step
  double lr_floor = 0;
  int64_t plateau_epochs = 0;
  double warmup_epochs = 0;

  double label_smoothing = 0;
  std::string precision;  // fp32, tf32, bf16 or fp16
  int64_t batch_size = 0;
  int64_t epochs = 0;  // The trial's max_epochs, under Hyperband too. Schedules span it.
  uint64_t seed = 0;   // Default: the sweep's.
};

// `params` is a trial of this sweep, which has data.
[[nodiscard]] TrialSettings trial_settings(const Sweep& sweep, const search::Params& params);

// The values of the parameters that size the trial's model, by their plain names.
[[nodiscard]] search::Params model_sizes(const TrialSettings& trial);

}  // namespace hfta::tuner
