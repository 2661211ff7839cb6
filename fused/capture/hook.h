#pragma once

#include <ATen/core/ivalue.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

#include <cstdint>
#include <functional>
#include <vector>

#include "fused/core/random.h"
#include "fused/graph/schemas.h"

namespace hfta::fused {

// A call that a model makes to ATen. The calls that an operator itself makes are not seen, except
// that those of rewritings.h are seen in place of their operator.
struct Call {
  const c10::OperatorHandle& op;
  std::vector<c10::IValue> arguments;
  int64_t random_site = -1;  // -1 if it draws nothing.
  // Does the call, and gives what it returns. Use it exactly once.
  std::function<std::vector<c10::IValue>()> run;
};

// While a Hook exists, random operators in this thread take the draws of `pass` (see random.h), so a plain module
// gets the same dropout masks as its fused form. If there is an observer, every call goes through it.
// Calls run on `device`, wherever the code keeps its tensors (see devices.h).
// Autograd saves its tensors plainly meanwhile: activation checkpointing would run the code again with other draws.
class Hook {
 public:
  using Observer = std::function<std::vector<c10::IValue>(const Call&)>;

  enum class Use {
    kRun,
    kRecord,
    kFingerprint,  // Stored ones have the code's own calls and LibTorch's draws, but for dropout.
  };

  // Calls go past the hook while one of these exists.
  class Unseen {
   public:
    Unseen();

   private:
    c10::impl::ExcludeDispatchKeyGuard key_;
  };

  // A pass that starts with gradients off is an evaluation. Stored scores depend on its draws, which stay LibTorch's.
  explicit Hook(uint64_t pass, c10::Device device = c10::kCPU, Observer observer = {},
                DropoutFactors factors = dropout_factors, Use use = Use::kRun);
  // For a backward pass, which may run a model's own code too. It only moves tensors.
  struct ForBackward {};
  Hook(ForBackward tag, c10::Device device);
  Hook(const Hook&) = delete;
  Hook& operator=(const Hook&) = delete;
  ~Hook();

  // The dispatcher's way in.
  static void intercept(const c10::OperatorHandle& op, std::vector<c10::IValue>* stack);

 private:
  [[nodiscard]] std::vector<c10::IValue> run(const Call& call) const;
  [[nodiscard]] bool run_rewritten(const c10::OperatorHandle& op, std::vector<c10::IValue>& stack) const;

  uint64_t pass_;
  c10::Device device_;
  Observer observer_;
  DropoutFactors factors_;
  Use use_;
  bool trains_;
  bool only_moves_ = false;
  int64_t sites_ = 0;
  Hook* outer_;
  bool was_saving_plainly_;
  c10::impl::IncludeDispatchKeyGuard key_;
};

}  // namespace hfta::fused
