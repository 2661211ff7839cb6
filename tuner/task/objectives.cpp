#include "tuner/task/objectives.h"

#include <ATen/ops/tensor.h>

#include <algorithm>
#include <cmath>

#include "models/losses.h"

namespace hfta::tuner {
namespace {

// Labels of tokens and points are flattened, as their logits are.
at::Tensor labels_in(const fused::Batch& batch) { return batch[1].dim() > 1 ? batch[1].flatten() : batch[1]; }

std::vector<at::Tensor> with_outputs(std::vector<at::Tensor> scores, const at::Tensor& outputs,
                                     const TaskShape& shape) {
  if (shape.needs_outputs) scores.push_back(outputs);
  return scores;
}

// The loss and the accuracy, over the places that have a label.
std::vector<at::Tensor> class_scores(const at::Tensor& logits, const at::Tensor& labels, const TaskShape& shape) {
  std::vector scores{models::cross_entropy(logits, labels), models::accuracy(logits, labels)};
  if (shape.labelled_share < 1) scores[1] = scores[1].div(shape.labelled_share);
  return with_outputs(std::move(scores), logits, shape);
}

std::vector<at::Tensor> amount_scores(const at::Tensor& predictions, const at::Tensor& targets,
                                      const TaskShape& shape) {
  return with_outputs({models::squared_error(predictions, targets), models::absolute_error(predictions, targets)},
                      predictions, shape);
}

fused::Task classification(const models::Network& network, double label_smoothing, const TaskShape& shape) {
  std::optional<at::Tensor> weights;
  if (!shape.class_weights.empty()) weights = at::tensor(shape.class_weights, at::kFloat);
  return fused::make_task(
      network.module,
      [network, label_smoothing, weights](const fused::Batch& batch) {
        const at::Tensor labels = labels_in(batch);
        return std::vector{models::cross_entropy(network.forward(batch[0]), labels, label_smoothing, weights)};
      },
      [network, shape](const fused::Batch& batch) {
        const at::Tensor labels = labels_in(batch);
        return class_scores(network.forward(batch[0]), labels, shape);
      });
}

fused::Task regression(const models::Network& network, const TaskShape& shape) {
  return fused::make_task(
      network.module,
      [network](const fused::Batch& batch) {
        return std::vector{models::squared_error(network.forward(batch[0]), batch[1])};
      },
      [network, shape](const fused::Batch& batch) {
        return amount_scores(network.forward(batch[0]), batch[1], shape);
      });
}

// The network gives the logarithm of the target over its mean, both measured from the origin. The loss is Poisson's
// deviance. Unlike the squared error of a logarithm, it is least at the mean and allows a target of 0.
fused::Task regression_with_log_link(const models::Network& network, const TaskShape& shape) {
  const double mean = std::max(-shape.encoding->target_origin, 1e-6);
  const double most = std::log(2 * (1 + std::max(shape.encoding->target_most, 0.0) / mean));
  const auto amounts = [=](const at::Tensor& x) { return network.forward(x).clamp_max(most).exp().sub(1).mul(mean); };
  const auto deviance = [=](const fused::Batch& batch) {
    const at::Tensor logs = network.forward(batch[0]), ratios = batch[1].div(mean).add(1).clamp_min(1e-12);
    const at::Tensor halves = logs.exp().sub(logs.mul(ratios)).add(ratios.mul(ratios.log().sub(1)));
    return std::vector{halves.mean().mul(2 * mean * mean)};  // Near the mean, this is the squared error.
  };
  return fused::make_task(network.module, deviance,
                          [=](const fused::Batch& batch) { return amount_scores(amounts(batch[0]), batch[1], shape); });
}

}  // namespace

fused::Task supervised_task(const models::Network& network, const TrialSettings& trial, const TaskShape& shape) {
  if (shape.kind == TaskKind::kRegression)
    return (trial.link == "log" ? regression_with_log_link : regression)(network, shape);
  return classification(network, trial.label_smoothing, shape);
}

void add_l1_penalty(fused::Task& task, std::string_view name, double factor) {
  const auto found = std::ranges::find(task.weights, name, &fused::NamedTensor::name);
  if (found == task.weights.end()) return;
  fused::StepFunction& run = task.phases.front().run;
  run = [run, weight = found->tensor, factor](const fused::Batch& batch) {
    return std::vector{run(batch).front().add(weight.abs().sum().mul(factor))};
  };
}

fused::Task pointnet_task(const models::PointNet& network, const TrialSettings& trial, const TaskShape& shape) {
  return fused::make_task(
      network.module,
      [network, smoothing = trial.label_smoothing, weight = trial.transform_penalty](const fused::Batch& batch) {
        const auto [logits, penalty] = network.forward(batch[0]);
        const at::Tensor loss = models::cross_entropy(logits, labels_in(batch), smoothing);
        return std::vector{loss.add(penalty.mul(weight))};
      },
      [network, shape](const fused::Batch& batch) {
        const at::Tensor labels = labels_in(batch);
        return class_scores(network.forward(batch[0]).logits, labels, shape);
      });
}

fused::Task gan_task(const models::Dcgan& gan, int64_t latent) {
  const auto noise = [latent](const fused::Batch& batch) { return batch[1].narrow(1, 0, latent); };
  const auto discriminator_loss = [=](const fused::Batch& batch) {
    return std::vector{gan.discriminator_loss(batch[0], noise(batch))};
  };
  const auto generator_loss = [=](const fused::Batch& batch) { return std::vector{gan.generator_loss(noise(batch))}; };
  fused::Task task = fused::make_task(gan.module, discriminator_loss, [=](const fused::Batch& batch) {
    return std::vector{discriminator_loss(batch)[0],
                       models::energy_distance(gan.generator.forward(noise(batch)), batch[0])};
  });
  std::vector<fused::Phase> phases = {{discriminator_loss}, {generator_loss}};
  for (const std::string& name : task.phases[0].trains)
    phases[name.starts_with("generator.") ? 1 : 0].trains.push_back(name);
  task.phases = phases;
  return task;
}

}  // namespace hfta::tuner
