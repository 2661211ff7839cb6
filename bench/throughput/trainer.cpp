#include "bench/throughput/trainer.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <future>
#include <numeric>

#include "bench/throughput/cpu/peak.h"
#include "bench/throughput/flops.h"
#include "fused/capture/capture.h"
#include "fused/core/divide_up.h"
#include "fused/registry.h"

namespace hfta::bench {
namespace {

constexpr size_t kBatches = 20;
constexpr int64_t kFlopsOfALongStep = 30'000'000;  // On a CPU, one such step is long enough to time.

// Layers fuse only if their weights have the same names.
void mark_blocks(fused::Task& task, std::span<const std::string> blocks, const std::string& mark) {
  const auto rename = [&](std::string& name) {
    if (std::ranges::any_of(blocks, [&](const std::string& block) { return name.starts_with(block); })) name += mark;
  };
  for (fused::NamedTensor& weight : task.weights) rename(weight.name);
  for (fused::Phase& phase : task.phases) std::ranges::for_each(phase.trains, rename);
}

std::vector<fused::Recipe> make_recipes(const Workload& workload, const Method& method) {
  const int64_t blocks = method.unfused_blocks.value_or(0);
  std::vector<fused::Recipe> recipes;
  for (int64_t trial = 0; trial < workload.trials; ++trial) {
    const std::string mark = blocks > 0 ? " of trial " + std::to_string(trial) : "";
    const auto build = [=] {
      fused::Task task = workload.make_task(workload.hidden);
      mark_blocks(task, std::span(workload.blocks).first(blocks), mark);
      return task;
    };
    const double lr = 1e-6 + 9e-6 * static_cast<double>(trial) / static_cast<double>(workload.trials);
    recipes.push_back({.build = build,
                       .key = mark,
                       .seed = static_cast<uint64_t>(trial),
                       .optimizers = std::vector(workload.phases, fused::OptimizerSettings{.lr = lr}),
                       .precision = method.precision});
  }
  return recipes;
}

int64_t flops_of_step(const fused::Recipe& recipe, const fused::Examples& examples, c10::Device device) {
  const fused::Capture capture = fused::capture(recipe, examples, device);
  if (!capture.structure) throw std::runtime_error(capture.refusal);
  int64_t flops = 0;
  for (const fused::Structure::Pass& pass : capture.structure->passes) flops += count_flops(pass.graph);
  return flops;
}

// Each thread calls `work` with its own number, once or until `seconds` have passed. Gives the sum of their rates.
double total_rate(size_t threads, double seconds, const std::function<int64_t(size_t thread)>& work) {
  const auto rate_of = [&](size_t thread) {
    fused::use_one_core();
    const auto start = std::chrono::steady_clock::now();
    int64_t done = 0;
    double elapsed = 0;
    do {
      done += work(thread);
      elapsed = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    } while (elapsed < seconds);
    return static_cast<double>(done) / elapsed;
  };
  // A single one is the caller's thread, which keeps cuDNN's plans from one measurement to the next.
  const auto policy = threads == 1 ? std::launch::deferred : std::launch::async;
  std::vector<std::future<double>> rates;
  for (size_t thread = 0; thread < threads; ++thread) rates.push_back(std::async(policy, rate_of, thread));
  double total = 0;
  for (std::future<double>& rate : rates) total += rate.get();
  return total;
}

}  // namespace

double measure_peak(int64_t threads, double seconds) {
  return total_rate(threads, seconds, [](size_t /*thread*/) { return spin_multiply_adds(); }) / 1e9;
}

Trainer::Trainer(const Workload& workload, const fused::FuserOptions& options, const Method& method) {
  for (size_t i = 0; i < kBatches; ++i) {
    for (at::Tensor& tensor : batches_.emplace_back(workload.make_batch(workload.batch_size))) {
      tensor = tensor.to(options.device);
    }
  }
  const auto example = [batches = batches_](int64_t /*rows*/, int64_t variant) { return batches[variant % kBatches]; };
  const fused::Examples examples{.train_rows = {workload.batch_size}, .make = example};
  const std::vector<fused::Recipe> recipes = make_recipes(workload, method);
  flops_ = flops_of_step(recipes[0], examples, options.device);
  steps_ = options.device.is_cpu() && flops_ > kFlopsOfALongStep ? 1 : kBatches;
  const size_t threads = options.device.is_cpu() ? options.threads : 1;
  Learners learners;
  if (method.serial) {  // The other trials would wait their turn.
    for (size_t trial = 0; trial < std::min(threads, recipes.size()); ++trial) {
      learners.push_back(make_serial_learner(recipes[trial], options.device));
    }
  } else {
    fused::FuserOptions shared_out = options;
    shared_out.trials_per_core = fused::divide_up(workload.trials, static_cast<int64_t>(threads));
    fused::Fuser fuser(shared_out, examples);
    learners = make_arrays(recipes, fuser, static_cast<int64_t>(threads), method.unfused_blocks.has_value());
  }
  shares_.resize(std::min(threads, learners.size()));
  for (size_t i = 0; i < learners.size(); ++i) shares_[i % shares_.size()].push_back(std::move(learners[i]));
}

Trainer::Learners Trainer::make_arrays(std::span<const fused::Recipe> recipes, fused::Fuser& fuser, int64_t threads,
                                       bool as_one) {
  std::vector<fused::ArrayPlan> plans = fuser.plan(recipes);
  for (const fused::ArrayPlan& plan : plans) {
    if (plan.backend == fused::kUnfused) throw std::runtime_error("not fused: " + plan.reason);
  }
  if (as_one && plans.size() > 1) {
    plans.resize(1);
    plans[0].members.resize(recipes.size());
    std::iota(plans[0].members.begin(), plans[0].members.end(), 0);
    if (fused::largest_pack(plans[0].backend) > 0) plans[0].backend = "rows";
  }
  Learners arrays;
  for (const fused::ArrayPlan& plan : plans) {
    std::vector<fused::Recipe> members;
    for (const size_t member : plan.members) members.push_back(recipes[member]);
    fused::Array array = fuser.make_array(members, plan.backend);
    array.set_threads(threads / std::ssize(plans));
    arrays.push_back(make_learner(std::move(array)));
    widest_array_ = std::max(widest_array_, std::ssize(members));
    if (plan.backend == "lanes") trials_on_lanes_ += std::ssize(members);
  }
  return arrays;
}

double Trainer::measure(double seconds) {
  return total_rate(shares_.size(), seconds, [&](size_t thread) {
    int64_t done = 0;
    for (const auto& learner : shares_[thread]) {
      for (const double loss : learner->train(std::span(batches_).first(steps_))) {
        if (!std::isfinite(loss)) throw std::runtime_error("a trial's loss is not finite");
        done += static_cast<int64_t>(steps_);
      }
    }
    return done;
  });
}

std::string Trainer::why_eager() const {
  for (const Learners& share : shares_) {
    for (const auto& learner : share) {
      if (std::string reason = learner->why_eager(); !reason.empty()) return reason;
    }
  }
  return "";
}

}  // namespace hfta::bench
