#include "fused/exec/array.h"

#include <ATen/ops/stack.h>
#include <c10/core/GradMode.h>

#include <cmath>
#include <limits>

#include "fused/core/device.h"
#include "fused/core/tensors.h"
#include "fused/exec/array_parts.h"

namespace hfta::fused {
namespace {

// A mean times its rows. A share of the rows, such as an accuracy, gives back the exact count, so that trials with
// equal counts tie exactly however those fall into batches. An accelerator's shares are float32.
double total_of(double mean, double rows, c10::Device device) {
  const double count = std::round(mean * rows);
  const double rounding = device.is_cpu() ? 0 : std::numeric_limits<float>::epsilon() * std::abs(mean);
  return std::abs(count / rows - mean) <= rounding ? count : mean * rows;
}

// All that a step does on the device.
void step_on_device(ArrayParts& parts, const Batch& batch) {
  at::Tensor losses;
  const bool needs_gradients = parts.updater && parts.updater->needs_gradients();
  for (int64_t phase = 0; phase < std::ssize(parts.optimizers); ++phase) {
    Optimizer& optimizer = *parts.optimizers[phase];
    const std::vector<at::Tensor> outputs =
        parts.executor->run(phase, batch, parts.keys(phase), needs_gradients ? nullptr : &optimizer);
    if (phase == 0) losses = outputs[0];
    if (!needs_gradients || parts.updater->use_gradients(parts)) optimizer.finish_step();
  }
  parts.losses->record(losses);
  const at::Tensor& steps = parts.store->counters().steps;
  if (steps.is_cpu()) {  // A call to ATen would take a twentieth of a small step.
    for (int64_t& done : std::span(steps.data_ptr<int64_t>(), steps.numel())) ++done;
  } else {
    steps.add_(1);
  }
}

Evaluated evaluate_on_device(ArrayParts& parts, const Batch& batch, int64_t index) {
  // Training has the streams from 0 up.
  const std::vector<at::Tensor> outputs = parts.executor->run(kEvaluation, batch, parts.keys(-1 - index), nullptr);
  std::vector<at::Tensor> means, others;
  for (const at::Tensor& output : outputs) {
    output.dim() == 1 ? means.push_back(output.is_cpu() || output.scalar_type() == at::kDouble ? output.to(at::kDouble)
                                                                                               : output.to(at::kFloat))
                      : others.push_back(output);
  }
  return {at::stack(means), others};
}

// `others` are valid until the next pass.
Evaluated evaluate_batch(ArrayParts& parts, const Batch& batch, int64_t index) {
  if (!parts.evaluation_replay || parts.executor->needs_host(kEvaluation, batch))
    return evaluate_on_device(parts, batch, index);
  std::string shape;
  for (const at::Tensor& tensor : batch) shape += c10::str(tensor.scalar_type(), tensor.sizes());
  Evaluated& lasting = parts.evaluated[shape];
  parts.evaluation_replay->run(batch, [&](const Batch& inputs) {
    const Evaluated made = evaluate_on_device(parts, inputs, index);
    if (lasting.means.defined()) {
      lasting.means.copy_(made.means);
      for (size_t i = 0; i < made.others.size(); ++i) lasting.others[i].copy_(made.others[i]);
    } else {
      lasting = made;
      for (at::Tensor& other : lasting.others) other = other.clone();
    }
  });
  return {lasting.means.clone(), lasting.others};
}

}  // namespace

Array::Array(ArrayParts parts) : parts_(std::make_unique<ArrayParts>(std::move(parts))) {}
Array::Array(Array&&) noexcept = default;
Array& Array::operator=(Array&&) noexcept = default;
Array::~Array() = default;

int64_t Array::width() const { return parts_->store->width(); }

const std::string& Array::backend() const { return parts_->backend; }

void Array::set_threads(int64_t threads) { parts_->context->set_threads(std::max<int64_t>(1, threads)); }

void Array::train_step(const Batch& batch) {
  const c10::NoGradGuard no_grad;
  const DeviceLock device_lock(parts_->store->device(), parts_->precision);
  for (const auto& optimizer : parts_->optimizers) optimizer->begin_step(parts_->steps_done);
  Replay* replay = parts_->replay.get();
  if (replay && !parts_->executor->needs_host(0, batch)) {
    replay->run(batch, [&](const Batch& inputs) { step_on_device(*parts_, inputs); });
  } else {
    step_on_device(*parts_, batch);
  }
  if (replay && replay->why_eager.empty()) replay->why_eager = parts_->executor->why_not_replayable();
  if (parts_->updater) parts_->updater->end_step(*parts_);
  parts_->losses->count_step(batch[0].size(0));
  parts_->pacer.note_step(parts_->store->device());
  for (int64_t& steps : parts_->steps_done) ++steps;
  for (int64_t& rows : parts_->rows_given) rows += batch[0].size(0);
}

void Array::end_epoch(int64_t slot, const std::map<std::string, double>& metrics) {
  if (parts_->updater) parts_->updater->end_epoch(*parts_, slot, metrics);
}

void Array::retire(int64_t slot) {
  parts_->executor->retire(slot);
  if (parts_->updater) parts_->updater->retire(slot);
}

int64_t Array::detours() const { return parts_->executor->detours(); }

std::string Array::why_eager() const { return parts_->replay ? parts_->replay->why_eager : ""; }

const std::string& Array::why_unfused() const { return parts_->why_unfused; }

std::vector<double> Array::take_train_loss() {
  parts_->context->domains.check();
  const LossLog::Totals& totals = parts_->losses->totals();
  std::vector<double> means(width());
  for (int64_t slot = 0; slot < width(); ++slot) {
    const int64_t rows = std::exchange(totals.rows.data_ptr<int64_t>()[slot], 0);
    const double sum = std::exchange(totals.sums.data_ptr<double>()[slot], 0);
    const bool has_had_nan = rows < std::exchange(parts_->rows_given[slot], 0);
    const bool has_diverged = has_had_nan && !parts_->store->plane(Store::kWeights)[slot].isfinite().all().item<bool>();
    means[slot] = has_diverged ? std::nan("") : sum / static_cast<double>(rows);
  }
  return means;
}

std::vector<std::vector<double>> Array::evaluate(int64_t count, const std::function<Batch(int64_t)>& batch_at,
                                                 const OutputReader& read) {
  std::vector<std::vector<double>> means(width());
  if (count == 0) return means;
  const c10::NoGradGuard no_grad;
  const DeviceLock device_lock(parts_->store->device(), parts_->precision);
  const WeightAverage::InPlace averaged = parts_->final_weights();
  std::vector<at::Tensor> by_batch;  // They stay on the device until the last batch has been given to it.
  std::vector<double> rows;
  for (int64_t index = 0; index < count; ++index) {
    const Batch batch = batch_at(index);
    const Evaluated got = evaluate_batch(*parts_, batch, index);
    if (read && !got.others.empty()) parts_->context->domains.check();
    if (read) read(batch, got);
    by_batch.push_back(got.means);
    rows.push_back(static_cast<double>(batch[0].size(0)));
  }

  const at::Tensor all = at::stack(by_batch).cpu().to(at::kDouble);
  parts_->context->domains.check();
  const auto output_at = all.accessor<double, 3>();
  for (int64_t slot = 0; slot < width(); ++slot) {
    for (int64_t i = 0; i < all.size(1); ++i) {
      double total = 0, all_rows = 0;
      for (int64_t index = 0; index < count; ++index) {
        total += total_of(output_at[index][i][slot], rows[index], parts_->store->device());
        all_rows += rows[index];
      }
      means[slot].push_back(total / all_rows);
    }
  }
  return means;
}

std::vector<NamedTensor> Array::gradients(int64_t slot, const Batch& batch) {
  const Store& store = *parts_->store;
  const DeviceLock device_lock(store.device(), parts_->precision);
  std::vector<std::pair<at::Tensor, at::Tensor>> buffers;
  for (size_t weight = 0; weight < store.infos().size(); ++weight) {
    const at::Tensor& view = store.view(Store::kWeights, weight);
    if (store.infos()[weight].phase < 0) buffers.emplace_back(view, view.clone());
  }
  parts_->executor->run(0, batch, parts_->keys(0), nullptr);
  for (const auto& [view, before] : buffers) view.copy_(before);

  std::vector<NamedTensor> copies;
  const Section& section = parts_->section_of(slot);
  for (size_t own = 0; own < section.weights.size(); ++own) {
    const size_t weight = section.places[own];
    if (store.infos()[weight].phase != 0 || !store.has_gradient(weight, slot)) continue;
    const at::Tensor unscaled = store.view(Store::kGradients, weight)[slot].div(store.counters().loss_scales[0][slot]);
    copies.push_back(
        {section.weights[own].name, corner(unscaled.cpu(), parts_->own_weights(slot)[own].sizes).contiguous()});
  }
  return copies;
}

}  // namespace hfta::fused
