#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "fused/exec/sections.h"
#include "fused/plan/choice.h"

namespace hfta::fused {

class Optimizer;

// One pass, ready to run for the trials of one array. Its functions are those of an Executor.
class Program {
 public:
  virtual ~Program() = default;
  virtual std::vector<at::Tensor> run(const Batch& batch, const PassKeys& keys, Optimizer* optimizer) = 0;
  [[nodiscard]] virtual std::string why_not_replayable() const = 0;
};

// For a partial array, with a capture per slot. The store is in rows, and has the weights of their Lineup.
[[nodiscard]] std::unique_ptr<Program> make_partial_program(Store& store,
                                                            std::span<const std::shared_ptr<const Capture>> captures,
                                                            size_t pass, Backend backend);

// What whole and partial programs share.

[[nodiscard]] Frame frame_for(const Store& store, const FusedGraph& graph);

// Kernels read the batch through raw pointers, so this throws std::invalid_argument unless it is like the capture's.
void check_batch(const Graph& graph, const Batch& batch, c10::Device device);

void run_node(const FusedGraph& graph, const Choice& choice, bool trains, Frame& frame);

// Lets go of all that the nodes made.
void free_results(const Graph& graph, Frame& frame);

// Why these choices need the host at every step, or an empty string.
[[nodiscard]] std::string why_host_is_needed(std::span<const Choice> choices);

}  // namespace hfta::fused
