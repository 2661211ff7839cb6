#pragma once

#include <memory>

#include "fused/cpu/lanes/operators.h"

// Convolutions, batch norms and pools hand each other a *chunk* of a batch's rows at a time, while it is in the cache.
// So most of what passes between them is never stored.
namespace hfta::fused::lanes {

// How a batch is cut into chunks.
struct Chunks {
  int64_t rows = 0;
  int64_t most = 0;  // Rows in a chunk.

  // For rows that each take this many vectors, and work that reads this many weights for each chunk.
  [[nodiscard]] static Chunks of(cpu::Simd simd, int64_t rows, int64_t per_row, int64_t weights = 0);

  template <typename Visit>
  void for_each(const Visit& visit) const {
    cpu::for_each_part(rows, most, visit);
  }
};

// Where an operator gets its first argument. Each pass takes all the chunks in order.
class ChunkSource {
 public:
  virtual ~ChunkSource() = default;
  // Valid until the next call.
  [[nodiscard]] virtual const float* values(const Frame& frame, cpu::Range rows) = 0;
  // Where their gradient goes, or null if they have none.
  [[nodiscard]] virtual float* gradient_room(cpu::Range rows) = 0;
  virtual void gradient_filled(cpu::Range /*rows*/) {}
};

// Where a convolution puts its result, in the same way.
class ChunkSink {
 public:
  virtual ~ChunkSink() = default;
  [[nodiscard]] virtual float* room(cpu::Range rows) = 0;
  virtual void filled(cpu::Range rows) = 0;
  [[nodiscard]] virtual const float* gradient(cpu::Range rows) = 0;
};

[[nodiscard]] std::unique_ptr<ChunkSource> make_source(const Node& node, Chunks chunks, Workspace& workspace);

// A source that applies the batch norm, and any ReLU, before the node. Null if there is none that it can apply.
[[nodiscard]] std::unique_ptr<ChunkSource> make_normalising_source(const Node& node, Chunks chunks,
                                                                   Workspace& workspace);

}  // namespace hfta::fused::lanes
