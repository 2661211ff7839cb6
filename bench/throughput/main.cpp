// Measures trial-steps per second of the arrays that `hfta-tune run` trains. docs/performance.md has the method.
#include <fmt/format.h>
#include <torch/version.h>

#include <CLI/CLI.hpp>
#include <iostream>
#include <map>
#include <sstream>
#include <thread>

#include "bench/throughput/trainer.h"
#include "fused/core/allocator.h"
#include "fused/core/device.h"
#include "fused/core/errors.h"
#include "fused/core/host.h"
#include "fused/registry.h"

namespace hfta::bench {
namespace {

const std::map<std::string, fused::Precision> kPrecisions = {{"fp32", fused::Precision::kFp32},
                                                             {"tf32", fused::Precision::kTf32},
                                                             {"bf16", fused::Precision::kBf16},
                                                             {"fp16", fused::Precision::kFp16}};

constexpr double kPeakShare = 0.2;  // Of a measurement's time, spent in addition on the processor's peak.

struct Flags {
  std::vector<std::string> workloads;
  double seconds = 2;
  std::string precision = "fp32";
  fused::FuserOptions fuser = {.threads = std::max(1U, std::thread::hardware_concurrency())};
  int64_t trials = 0;  // These three replace the workload's own, unless they are 0.
  int64_t hidden = 0;
  int64_t batch_size = 0;
  bool serial = false;
  std::vector<int64_t> unfused_blocks;
  bool serve = false;
};

const Workloads& workloads() {
  static const Workloads all = [] {
    Workloads both = usual_workloads();
    std::ranges::move(paper_workloads(), std::back_inserter(both));
    return both;
  }();
  return all;
}

Workload workload_of(const std::string& name, const Flags& flags) {
  const auto found = std::ranges::find(workloads(), name, &std::pair<std::string, Workload>::first);
  if (found == workloads().end()) throw std::runtime_error("there is no workload " + name);
  Workload workload = found->second;
  if (flags.trials > 0) workload.trials = flags.trials;
  if (flags.hidden > 0) workload.hidden = flags.hidden;
  if (flags.batch_size > 0) workload.batch_size = flags.batch_size;
  return workload;
}

// Each is measured in turn.
std::vector<Method> methods_of(const std::string& name, const Flags& flags) {
  const fused::Precision precision = kPrecisions.at(flags.precision);
  std::vector<Method> methods;
  if (flags.serial) methods.push_back({.precision = precision, .serial = true});
  if (flags.unfused_blocks.empty()) methods.push_back({.precision = precision});
  const int64_t most = std::ssize(workload_of(name, flags).blocks);
  for (const int64_t blocks : flags.unfused_blocks) {
    if (blocks > most)
      throw std::runtime_error(fmt::format("{} has {} blocks to leave unfused, not {}", name, most, blocks));
    methods.push_back({.precision = precision, .unfused_blocks = blocks});
  }
  return methods;
}

std::string json_string(std::string text) {
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' ' || c > '~'; }, ' ');
  return fmt::format("{:?}", text);
}

void report(const std::string& name, Trainer& trainer, double seconds, const Flags& flags, const Method& method) {
  const bool on_cpu = flags.fuser.device.is_cpu();
  // On both sides of the training, because the machine's speed may drift.
  const auto half_of_peak = [&] {
    return on_cpu ? measure_peak(flags.fuser.threads, kPeakShare * seconds / 2) / 2 : 0;
  };
  double peak = half_of_peak();
  const double rate = trainer.measure(seconds);
  peak += half_of_peak();

  const Workload workload = workload_of(name, flags);
  const double gflops = rate * static_cast<double>(trainer.flops()) / 1e9;
  std::string extras = fmt::format(R"(, "gflops": {:.2f})", gflops);
  if (on_cpu) extras += fmt::format(R"(, "peak_gflops": {:.1f}, "share_of_peak": {:.3f})", peak, gflops / peak);
  extras += fmt::format(R"(, "flops": {}, "hidden": {}, "batch_size": {}, "width": {}, "trials_on_lanes": {})",
                        trainer.flops(), workload.hidden, workload.batch_size, trainer.widest_array(),
                        trainer.trials_on_lanes());
  if (method.unfused_blocks) extras += fmt::format(R"(, "unfused_blocks": {})", *method.unfused_blocks);
  if (const std::string eager = trainer.why_eager(); !eager.empty()) extras += R"(, "eager": )" + json_string(eager);
  fmt::println(R"({{"workload": "{}", "peer": "{}", "precision": "{}", "trials": {}, "trial_steps_per_s": {:.{}f}{}}})",
               name, method.serial ? "libtorch" : "hfta", flags.precision, workload.trials, rate, rate < 10 ? 3 : 1,
               extras);
  std::fflush(stdout);
}

// Answers the scripts of bench/, as bench/team.py describes, by the first method that the flags ask for.
void serve(const Flags& flags) {
  std::cout << R"({"library": "LibTorch )" TORCH_VERSION R"("})" << '\n' << std::flush;
  std::map<std::string, Trainer> trainers;
  for (std::string request; std::getline(std::cin, request);) {
    std::istringstream words(request);
    double seconds = 0;
    words >> seconds;
    for (std::string name; words >> name;) {
      const Method method = methods_of(name, flags).front();
      Trainer& trainer = trainers.try_emplace(name, workload_of(name, flags), flags.fuser, method).first->second;
      report(name, trainer, seconds, flags, method);
    }
  }
}

// Throws std::runtime_error unless it is here.
c10::Device device_named(const std::string& name) {
  const c10::Device device(name);
  if (device.is_cpu()) return device;
  const c10::DeviceIndex index = std::max<c10::DeviceIndex>(device.index(), 0);
  if (index >= fused::count_devices(device.type()))
    throw std::runtime_error("there is no GPU " + name + " for this build: see docs/building.md");
  return {device.type(), index};
}

int run(int argc, char** argv) {
  Flags flags;
  for (const auto& [name, workload] : usual_workloads()) flags.workloads.push_back(name);
  std::vector<std::string> names;
  for (const auto& [name, workload] : workloads()) names.push_back(name);
  std::string device = "cpu";
  CLI::App app("Measures trial-steps per second, and prints a line of JSON per workload.");
  app.add_option("--workloads", flags.workloads, "Separated by commas. Default: those up to lm")
      ->delimiter(',')
      ->check(CLI::IsMember(names));
  app.add_option("--seconds", flags.seconds, "The least time to measure for")->check(CLI::PositiveNumber);
  app.add_option("--device", device, "cpu or cuda[:N]");
  app.add_option("--precision", flags.precision, "Default: fp32")->check(CLI::IsMember(kPrecisions));
  app.add_option("--kernels", flags.fuser.kernels, "As in hfta-tune run")
      ->check(CLI::IsMember(fused::kernel_choices()));
  app.add_option("--threads", flags.fuser.threads, "Default: one per core")->check(CLI::PositiveNumber);
  app.add_option("--width", flags.fuser.width, "Most trials per array")->check(CLI::PositiveNumber);
  app.add_option("--trials", flags.trials, "In place of the workload's")->check(CLI::PositiveNumber);
  app.add_option("--hidden", flags.hidden, "The model's width (units, channels or embedding size), in place of its own")
      ->check(CLI::PositiveNumber);
  app.add_option("--batch-size", flags.batch_size, "In place of the workload's")->check(CLI::PositiveNumber);
  app.add_flag("--serial", flags.serial, "Also measure plain LibTorch, with one trial per core or GPU");
  app.add_option("--unfused-blocks", flags.unfused_blocks, "Counts of resnet18's blocks, separated by commas")
      ->delimiter(',')
      ->check(CLI::NonNegativeNumber);
  app.add_flag("--serve", flags.serve)->group("");  // Hidden: it is for the scripts of bench/ alone.
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }

  flags.fuser.device = device_named(device);
  fused::use_one_core();
  fused::limit_host_memory(fused::host_memory());  // For the allocator that a sweep has.
  if (flags.serve) {
    serve(flags);
    return 0;
  }
  for (const std::string& name : flags.workloads) {
    for (const Method& method : methods_of(name, flags)) {
      Trainer trainer(workload_of(name, flags), flags.fuser, method);
      trainer.measure(0);  // Warms up.
      report(name, trainer, flags.seconds, flags, method);
    }
  }
  return 0;
}

}  // namespace
}  // namespace hfta::bench

int main(int argc, char** argv) {
  try {
    return hfta::bench::run(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "hfta-bench: %s\n", hfta::fused::message_of(error).c_str());
  }
  return 1;
}
