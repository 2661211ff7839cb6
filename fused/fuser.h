#pragma once

#include <c10/core/Device.h>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "fused/core/precision.h"
#include "fused/core/settings.h"
#include "fused/core/task.h"
#include "fused/exec/array.h"

namespace hfta::fused {

// How to make one trial.
struct Recipe {
  // Builds the task on the CPU. Called under a lock, after LibTorch's generator was seeded with `seed`; maybe more
  // than once, and from any thread.
  std::function<Task()> build;
  // Recipes with equal keys build the same code with the same constants, so they share one capture. Put in it every
  // parameter that reaches the model or the loss.
  std::string key;
  uint64_t seed = 0;                          // Of the starting weights and of every random draw.
  std::vector<OptimizerSettings> optimizers;  // One per phase.
  Precision precision = Precision::kFp32;     // Only trials with the same one fuse.
};

// The batches that arrays will see, for capture and the self-check.
struct Examples {
  std::vector<int64_t> train_rows;     // Every size of a training batch, the usual one first.
  std::vector<int64_t> evaluate_rows;  // The same for evaluation. May be empty.
  // A batch of real data on the device. Different variants hold different rows. Called from any thread.
  std::function<Batch(int64_t rows, int64_t variant)> make;
};

// kCuda is what kAuto takes on a GPU. On the CPU it runs the same kernels thread by thread, which is for testing them.
enum class Kernels { kAuto, kLanes, kAten, kCuda };

// How an array runs: on our lane or CUDA kernels where there are some, on ATen calls, or through each trial's own
// module.
enum class Backend { kLanes, kAten, kUnfused, kCuda };

// The ways to run one operator for all trials, best first. kShared is an operator whose result no trial changes.
enum class Rule { kShared, kLane, kCuda, kAten, kBatching, kLoop };

struct FuserOptions {
  c10::Device device = c10::kCPU;
  Kernels kernels = Kernels::kAuto;
  int64_t width = 0;    // Most trials per array. 0 leaves it to us.
  int64_t threads = 1;  // For capturing in `plan`, on a CPU.
  int64_t memory = 0;   // Bytes that one array may take, if its width is left to us. 0 means no limit.
  // On a CPU, how many trials each core has to train. If both kernels and width are left to us, arrays are planned so
  // that all cores have work. 0 leaves the cores out of account.
  int64_t trials_per_core = 0;
  // For a process that plans what GPUs of other processes will train, each up to `trials_per_core` trials at a time.
  // Capture and the self-check are on `device`, and backends and widths are chosen for this.
  std::optional<c10::Device> plans_for;
};

// Trials that can train as one array.
struct ArrayPlan {
  std::vector<size_t> members;  // Indices of recipes, ascending within each section.
  Backend backend = Backend::kUnfused;
  std::string reason;                                  // Why it is unfused, or could not be captured.
  std::map<Rule, std::vector<std::string>> operators;  // Those of a training step, by the rule that runs them.
  int64_t weights_per_trial = 0;
  int64_t bytes = 0;  // An estimate of the array's memory.
  // A partial array's trials have several graphs. Its members are in *sections* of these widths, one per graph, and
  // these operators run for only some of them. Both are empty for a whole array.
  std::vector<int64_t> sections;
  std::vector<std::string> operators_apart;
  std::string why_apart;  // Why a whole array has none of the trials with other graphs, if there are any.
  // With a WidthController: what to record the array's measurements under, and whether an earlier array of that kind
  // is a probe, so that this one is better planned again afterwards.
  size_t kind = 0;
  bool follows_probe = false;
};

class CaptureCache;
class WidthController;

// Captures tasks, finds the compatible ones and fuses them. It remembers its captures and checks, so keep one for all
// the trials that see the same batch shapes. Thread-safe.
class Fuser {
 public:
  Fuser(FuserOptions options, Examples examples);
  ~Fuser();

  // Puts each recipe in exactly one array, keeping neighbours together. Trains nothing. A recipe whose code throws
  // gets an unfused array of its own, which will throw the same when it is made or trained.
  // A lack of memory is never a reason not to fuse: `make_array` then tries the capture or the check again.
  // With `widths`, that decides the widths which the options leave to us. Any `trials_per_core` replaces theirs.
  [[nodiscard]] std::vector<ArrayPlan> plan(std::span<const Recipe> recipes, const WidthController* widths = nullptr,
                                            int64_t trials_per_core = 0);

  // The array of one plan, or of part of one, at its starting weights. A backend that cannot run these recipes here
  // (lanes on a machine with narrower vectors, say) gives way to the next that can. Recipes with different graphs
  // make a partial array, which is fastest if like graphs are neighbours.
  // The caller must set the weights of the `blank` slots, in rising order here, so their modules need not be built.
  [[nodiscard]] Array make_array(std::span<const Recipe> recipes, Backend backend, std::span<const int64_t> blank = {});

 private:
  FuserOptions options_;
  std::unique_ptr<CaptureCache> cache_;
};

// Call once in each thread that trains arrays beside other threads. It keeps LibTorch's operators in that thread, so
// that results do not depend on the number of threads.
void use_one_core();

}  // namespace hfta::fused
