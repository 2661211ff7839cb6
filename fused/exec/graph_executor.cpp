#include <algorithm>
#include <stdexcept>

#include "fused/exec/executor.h"
#include "fused/exec/program.h"

namespace hfta::fused {
namespace {

// Kernels read the batch through raw pointers, so it must be like the capture's.
void check_batch(const Graph& graph, const Batch& batch, c10::Device device) {
  if (batch.size() != graph.batch.size()) {
    throw std::invalid_argument(
        c10::str("a batch has ", batch.size(), " tensors, but the examples had ", graph.batch.size()));
  }
  for (size_t i = 0; i < batch.size(); ++i) {
    const Value& wanted = graph.values[graph.batch[i]];
    const at::Tensor& given = batch[i];
    if (given.sizes() != wanted.sizes || given.scalar_type() != wanted.dtype ||
        given.device().type() != device.type()) {
      throw std::invalid_argument(c10::str("tensor ", i, " of a batch is ", given.scalar_type(), given.sizes(), " on ",
                                           given.device(), ", but the examples had ", wanted.dtype,
                                           at::IntArrayRef(wanted.sizes), " on ", device));
    }
  }
}

class GraphExecutor : public Executor {
 public:
  GraphExecutor(Store& store, Captures captures, const Backend& backend, Context& context)
      : store_(store),
        backend_(backend),
        context_(context),
        captures_(std::move(captures)),
        programs_(captures_[0]->structure->passes.size()) {}

  std::vector<at::Tensor> run(int64_t phase, const Batch& batch, const PassKeys& keys, Optimizer* optimizer) override {
    const std::vector<Structure::Pass>& passes = captures_[0]->structure->passes;
    const int64_t rows = batch.at(0).size(0);
    const auto pass = std::ranges::find_if(
        passes, [&](const Structure::Pass& one) { return one.phase == phase && one.rows == rows; });
    if (pass == passes.end()) {
      throw std::invalid_argument(c10::str("a batch has ", rows, " rows. List that size in Examples::",
                                           phase == kEvaluation ? "evaluate_rows." : "train_rows."));
    }
    check_batch(pass->graph, batch, store_.device());
    const size_t index = pass - passes.begin();
    if (!programs_[index])
      programs_[index] =
          std::make_unique<Program>(cut_into_segments(captures_, index), backend_, context_, store_, phase);
    return programs_[index]->run(batch, keys, optimizer);
  }

  [[nodiscard]] std::string why_not_replayable() const override {
    for (const auto& program : programs_) {
      if (program && !program->why_not_replayable().empty()) return program->why_not_replayable();
    }
    return {};
  }

 private:
  Store& store_;
  const Backend& backend_;
  Context& context_;
  Captures captures_;
  std::vector<std::unique_ptr<Program>> programs_;  // By pass, each made when it is first needed.
};

}  // namespace

std::unique_ptr<Executor> make_graph_executor(Store& store, Captures captures, const Backend& backend,
                                              Context& context) {
  return std::make_unique<GraphExecutor>(store, std::move(captures), backend, context);
}

}  // namespace hfta::fused
