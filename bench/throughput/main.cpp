// Measures trial-steps per second of the arrays that `hfta-tune run` trains. docs/performance.md has the method.
#include <ATen/ops/randint.h>
#include <ATen/ops/randn.h>
#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <chrono>
#include <future>
#include <map>
#include <thread>

#include "fused/fuser.h"
#include "models/losses.h"
#include "models/mlp.h"

namespace hfta {
namespace {

using Clock = std::chrono::steady_clock;

struct Workload {
  models::MlpOptions model;
  int64_t batch_size = 0;
  int64_t trials = 0;
};

const std::map<std::string, Workload> kWorkloads = {
    {"tab", {{.inputs = 11, .outputs = 7, .width = 64, .depth = 2}, 32, 64}},
    {"mlp", {{.inputs = 784, .outputs = 10, .width = 128, .depth = 1}, 64, 32}},
};

struct Flags {
  std::vector<std::string> workloads = {"tab", "mlp"};
  double seconds = 2;
  std::string device = "cpu";
  fused::Kernels kernels = fused::Kernels::kAuto;
  int64_t threads = std::max(1U, std::thread::hardware_concurrency());
  int64_t width = 0;
  int64_t trials = 0;  // These three replace the workload's own, unless they are 0.
  int64_t hidden = 0;
  int64_t batch_size = 0;
};

constexpr int64_t kBatches = 20;

std::vector<fused::Recipe> make_recipes(const Workload& workload) {
  const auto build = [&workload] {
    auto model = std::make_shared<models::Mlp>(workload.model);
    const auto loss = [model](const fused::Batch& batch) {
      return std::vector{models::cross_entropy(model->forward(batch[0]), batch[1])};
    };
    return fused::make_task(model, loss, loss);
  };
  std::vector<fused::Recipe> recipes;
  for (int64_t trial = 0; trial < workload.trials; ++trial) {
    const double lr = 1e-6 + 9e-6 * static_cast<double>(trial) / static_cast<double>(workload.trials);
    recipes.push_back({.build = build, .seed = static_cast<uint64_t>(trial), .optimizers = {{.lr = lr}}});
  }
  return recipes;
}

// Trains the arrays in turn, each for a pass over the batches, and gives the trial-steps per second.
double train(std::vector<fused::Array>& arrays, const std::vector<fused::Batch>& batches, double seconds) {
  const auto start = Clock::now();
  int64_t done = 0;
  double elapsed = 0;
  do {
    for (fused::Array& array : arrays) {
      for (const fused::Batch& batch : batches) array.train_step(batch);
      std::ignore = array.take_train_loss();  // Waits for the device.
      done += array.width() * std::ssize(batches);
    }
    elapsed = std::chrono::duration<double>(Clock::now() - start).count();
  } while (elapsed < seconds);
  return static_cast<double>(done) / elapsed;
}

double measure(const Workload& workload, const Flags& flags) {
  const c10::Device device(flags.device);
  std::vector<fused::Batch> batches;
  batches.reserve(kBatches);
  for (int64_t i = 0; i < kBatches; ++i) {
    batches.push_back({at::randn({workload.batch_size, workload.model.inputs}).to(device),
                       at::randint(workload.model.outputs, {workload.batch_size}, at::kLong).to(device)});
  }
  fused::Fuser fuser({.device = device, .kernels = flags.kernels, .width = flags.width},
                     {.train_rows = {workload.batch_size},
                      .make = [&](int64_t /*rows*/, int64_t variant) { return batches[variant % kBatches]; }});
  const std::vector<fused::Recipe> recipes = make_recipes(workload);
  const std::vector<fused::ArrayPlan> plans = fuser.plan(recipes);

  std::vector<std::vector<fused::Array>> shares(device.is_cpu() ? std::min<size_t>(flags.threads, plans.size()) : 1);
  for (size_t i = 0; i < plans.size(); ++i) {
    if (plans[i].backend == fused::Backend::kUnfused) throw std::runtime_error("not fused: " + plans[i].reason);
    std::vector<fused::Recipe> members;
    for (const size_t member : plans[i].members) members.push_back(recipes[member]);
    shares[i % shares.size()].push_back(fuser.make_array(members, plans[i].backend));
  }

  std::vector<std::future<double>> rates;
  for (const double seconds : {0.0, flags.seconds}) {  // The first round warms up.
    rates.clear();
    for (std::vector<fused::Array>& share : shares) {
      rates.push_back(std::async(std::launch::async, [&, seconds] {
        fused::use_one_core();
        return train(share, batches, seconds);
      }));
    }
  }
  double total = 0;
  for (std::future<double>& rate : rates) total += rate.get();
  return total;
}

int run(int argc, char** argv) {
  Flags flags;
  CLI::App app("Measures trial-steps per second, and prints a line of JSON per workload.");
  const std::map<std::string, fused::Kernels> kernels = {
      {"auto", fused::Kernels::kAuto}, {"lanes", fused::Kernels::kLanes}, {"aten", fused::Kernels::kAten}};
  app.add_option("--workloads", flags.workloads, "Separated by commas")
      ->delimiter(',')
      ->check(CLI::IsMember(kWorkloads));
  app.add_option("--seconds", flags.seconds, "The least time to measure for")->check(CLI::PositiveNumber);
  app.add_option("--device", flags.device, "cpu or cuda[:N]");
  app.add_option("--kernels", flags.kernels, "As in hfta-tune run")
      ->transform(CLI::CheckedTransformer(kernels).description("auto|lanes|aten"));
  app.add_option("--threads", flags.threads, "Default: one per core")->check(CLI::PositiveNumber);
  app.add_option("--width", flags.width, "Most trials per array")->check(CLI::PositiveNumber);
  app.add_option("--trials", flags.trials, "In place of the workload's")->check(CLI::PositiveNumber);
  app.add_option("--hidden", flags.hidden, "Units per hidden layer, in place of the workload's")
      ->check(CLI::PositiveNumber);
  app.add_option("--batch-size", flags.batch_size, "In place of the workload's")->check(CLI::PositiveNumber);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }

  fused::use_one_core();
  for (const std::string& name : flags.workloads) {
    Workload workload = kWorkloads.at(name);
    if (flags.trials > 0) workload.trials = flags.trials;
    if (flags.hidden > 0) workload.model.width = flags.hidden;
    if (flags.batch_size > 0) workload.batch_size = flags.batch_size;
    fmt::println(R"({{"workload": "{}", "peer": "hfta", "trials": {}, "trial_steps_per_s": {:.1f}}})", name,
                 workload.trials, measure(workload, flags));
  }
  return 0;
}

}  // namespace
}  // namespace hfta

int main(int argc, char** argv) {
  try {
    return hfta::run(argc, argv);
  } catch (const c10::Error& error) {
    std::fprintf(stderr, "hfta-bench: %s\n", error.what_without_backtrace());
  } catch (const std::exception& error) {
    std::fprintf(stderr, "hfta-bench: %s\n", error.what());
  }
  return 1;
}
