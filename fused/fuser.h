#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "fused/core/device.h"
#include "fused/core/recipe.h"
#include "fused/exec/array.h"
#include "fused/plan/array_plan.h"

namespace hfta::fused {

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
  // (lanes on a machine with narrower vectors, say) gives way to the next that can. Recipes with different sizes
  // are padded if the back end pads. Any with different graphs make a partial array, which is fastest if like graphs
  // are neighbours. The caller must set the weights of the `blank` slots, in rising order here, so their modules need
  // not be built.
  [[nodiscard]] Array make_array(std::span<const Recipe> recipes, const std::string& backend,
                                 std::span<const int64_t> blank = {});

 private:
  FuserOptions options_;
  std::unique_ptr<CaptureCache> cache_;
};

}  // namespace hfta::fused
