#include <ATen/ops/zeros.h>
#include <c10/core/GradMode.h>

#include <algorithm>
#include <list>
#include <map>
#include <stdexcept>

#include "fused/core/errors.h"
#include "fused/core/tensors.h"
#include "fused/exec/detours.h"
#include "fused/exec/executor.h"
#include "fused/exec/program.h"

namespace hfta::fused {
namespace {

// Kernels read the batch through raw pointers, so it must be like the capture's.
bool fits(const Structure::Pass& pass, int64_t phase, const Batch& batch) {
  return pass.phase == phase && std::ranges::equal(pass.graph.batch, batch, [&](ValueId id, const at::Tensor& given) {
           return given.sizes() == pass.graph.values[id].sizes && given.scalar_type() == pass.graph.values[id].dtype;
         });
}

[[noreturn]] void refuse_batch(int64_t phase, const Batch& batch) {
  std::string tensors;
  for (const at::Tensor& one : batch) tensors += c10::str(one.scalar_type(), one.sizes(), " on ", one.device(), "; ");
  throw std::invalid_argument(c10::str("a batch has ", tensors, "the examples had none like it. For another size, see ",
                                       phase == kEvaluation ? "Examples::evaluate_rows." : "Examples::train_rows."));
}

class GraphExecutor : public Executor {
 public:
  GraphExecutor(Store& store, std::span<const Recipe> recipes, Captures captures, const Backend& backend,
                Context& context)
      : store_(store),
        backend_(backend),
        context_(context),
        captures_(std::move(captures)),
        passes_(captures_[0]->structure->passes),
        detours_(store, recipes, captures_, backend.dropout_factors()),
        is_retired_(store.width()) {}

  std::vector<at::Tensor> run(int64_t phase, const Batch& batch, const PassKeys& keys, Optimizer* optimizer) override {
    if (std::ranges::any_of(batch,
                            [&](const at::Tensor& one) { return one.device().type() != store_.device().type(); }))
      refuse_batch(phase, batch);
    std::vector<int64_t> left;  // The slots that no graph has served.
    std::vector<at::Tensor> outputs;
    for (size_t pass = 0; pass < passes_.size(); ++pass) {
      if (!fits(passes_[pass], phase, batch)) continue;
      left = slots_off_branch(pass, batch);
      if (left.empty() && !passes_[pass].ends_in_guard) {
        outputs = try_to_run(pass, batch, keys, optimizer);
        if (outputs.empty()) break;
        return outputs;
      }
      if (left == slots_where([](int64_t /*slot*/) { return true; })) continue;
      outputs = run_for_some(pass, batch, keys, left);
      break;
    }
    if (!captures_[0]->may_detour) refuse_batch(phase, batch);
    if (outputs.empty()) left = slots_where([](int64_t /*slot*/) { return true; });
    for (const int64_t slot : left) {
      const std::vector<at::Tensor> own = detours_.run(slot, phase, batch, keys.on_host[slot]);
      for (size_t i = 0; i < own.size(); ++i) {
        if (i == outputs.size()) outputs.push_back(own[i].new_zeros(with_trials(store_.width(), own[i].sizes())));
        outputs[i][slot].copy_(own[i]);
      }
      ++detour_count_;
    }
    return outputs;
  }

  [[nodiscard]] std::string why_not_replayable() const override { return why_not_replayable_; }

  [[nodiscard]] bool needs_host(int64_t phase, const Batch& batch) const override {
    const auto pass = std::ranges::find_if(passes_, [&](const auto& one) { return fits(one, phase, batch); });
    const auto is_open = [&](int64_t slot) {
      return detours_.has_departed(slot) || !captures_[slot]->branches[pass - passes_.begin()].guard.is_empty();
    };
    return pass == passes_.end() || pass->ends_in_guard || !slots_where(is_open).empty();
  }

  [[nodiscard]] int64_t detours() const override { return detour_count_; }
  [[nodiscard]] std::string last_error() const override { return last_error_; }
  void retire(int64_t slot) override { is_retired_[slot] = true; }

  [[nodiscard]] std::vector<NamedTensor> save_state(int64_t slot) const override { return detours_.save_state(slot); }
  void load_state(int64_t slot, std::span<const NamedTensor> tensors) override { detours_.load_state(slot, tensors); }

 private:
  struct Compiled {
    size_t pass = 0;
    int64_t bytes = 0;
    std::unique_ptr<Program> program;
  };

  // Of those that are not retired.
  template <typename Predicate>
  [[nodiscard]] std::vector<int64_t> slots_where(const Predicate& is_wanted) const {
    std::vector<int64_t> slots;
    for (int64_t slot = 0; slot < store_.width(); ++slot) {
      if (!is_retired_[slot] && is_wanted(slot)) slots.push_back(slot);
    }
    return slots;
  }

  // As far as can be told before the pass.
  [[nodiscard]] std::vector<int64_t> slots_off_branch(size_t pass, const Batch& batch) const {
    const Capture* asked = nullptr;
    bool holds = true;
    return slots_where([&](int64_t slot) {
      if (std::exchange(asked, captures_[slot].get()) != captures_[slot].get())
        holds = asked->branches[pass].guard.holds(batch);
      return !holds || detours_.has_departed(slot);
    });
  }

  // Gives no outputs if an operator raises, which it does before any weight has changed. The trials' own code may catch
  // that error, or avoid it by another branch. A GPU may be recording, and then can take no detour.
  std::vector<at::Tensor> try_to_run(size_t pass, const Batch& batch, const PassKeys& keys, Optimizer* optimizer) {
    Program& compiled = program(pass);
    try {
      return compiled.run(batch, keys, optimizer);
    } catch (const c10::Error& error) {
      rethrow_if_out_of_memory(error);
      if (!captures_[0]->may_detour || !(store_.device().is_cpu() || needs_host(passes_[pass].phase, batch))) throw;
      last_error_ = first_line_of(error);
      return {};
    }
  }

  // Adds to `left` the slots that prove to take another branch, and leaves the buffers of all those as they were. Gives
  // copies of the outputs, or none as `try_to_run` does.
  std::vector<at::Tensor> run_for_some(size_t pass, const Batch& batch, const PassKeys& keys,
                                       std::vector<int64_t>& left) {
    const c10::NoGradGuard no_grad;
    const std::vector<at::Tensor> buffers = program(pass).updated_buffers();
    std::vector<at::Tensor> before, outputs;
    for (const at::Tensor& buffer : buffers) before.push_back(buffer.clone());
    outputs = try_to_run(pass, batch, keys, nullptr);
    if (outputs.empty()) return {};
    if (passes_[pass].ends_in_guard) {
      const at::Tensor holds = outputs.back().cpu();
      outputs.pop_back();
      left = slots_where(
          [&](int64_t slot) { return !holds.accessor<bool, 1>()[slot] || std::ranges::binary_search(left, slot); });
    }
    if (!buffers.empty()) copy_slots(before, buffers, left);
    for (at::Tensor& output : outputs) output = output.clone(at::MemoryFormat::Contiguous);
    return outputs;
  }

  Program& program(size_t pass) {
    if (const auto found = std::ranges::find(compiled_, pass, &Compiled::pass); found != compiled_.end()) {
      compiled_.splice(compiled_.begin(), compiled_, found);
      return *found->program;
    }
    const int64_t bytes = backend_.bytes_kept_by(passes_[pass], store_.width());
    int64_t total = bytes;
    for (const Compiled& one : compiled_) total += one.bytes;
    for (; total > kBytesOfKeptPasses && compiled_.size() >= kLeastKeptPasses; compiled_.pop_back())
      total -= compiled_.back().bytes;
    auto made =
        std::make_unique<Program>(cut_into_segments(captures_, pass), backend_, context_, store_, passes_[pass].phase);
    if (why_not_replayable_.empty()) why_not_replayable_ = made->why_not_replayable();
    const bool branches = passes_[pass].ends_in_guard || !captures_[0]->branches[pass].guard.is_empty();
    if (branches && passes_[pass].phase != kEvaluation) why_not_replayable_ = "it reads a tensor's value on the host";
    return *compiled_.emplace_front(Compiled{pass, bytes, std::move(made)}).program;
  }

  Store& store_;
  const Backend& backend_;
  Context& context_;
  Captures captures_;
  const std::vector<Structure::Pass>& passes_;
  std::list<Compiled> compiled_;  // The latest first.
  Detours detours_;
  int64_t detour_count_ = 0;
  std::vector<bool> is_retired_;
  std::string why_not_replayable_, last_error_;
};

}  // namespace

std::unique_ptr<Executor> make_graph_executor(Store& store, std::span<const Recipe> recipes, Captures captures,
                                              const Backend& backend, Context& context) {
  return std::make_unique<GraphExecutor>(store, recipes, std::move(captures), backend, context);
}

}  // namespace hfta::fused
