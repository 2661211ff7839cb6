#include "fused/cpu/lanes/chunks.h"

#include "fused/core/divide_up.h"
#include "fused/cpu/kernels/elementwise.h"

namespace hfta::fused::lanes {
namespace {

constexpr int64_t kChunkVectors = 11000;  // Most of a second-level cache.
constexpr int64_t kChunkFloats = 44000;   // Of a single trial, whose kernels may copy them.

class StoredSource : public ChunkSource, OnVectors {
 public:
  StoredSource(ValueId id, int64_t per_row, Workspace& workspace)
      : OnVectors(workspace), per_row_(per_row), x_(workspace.vectors(id)), dx_(workspace.gradient_target(id)) {}

  const float* values(const Frame& /*frame*/, cpu::Range rows) override { return after(x_, rows.first * per_row_); }
  float* gradient_room(cpu::Range rows) override { return after(dx_, rows.first * per_row_); }

 private:
  int64_t per_row_;
  const float* x_;
  float* dx_;
};

class SharedSource : public ChunkSource, OnVectors {
 public:
  SharedSource(ValueId id, int64_t per_row, Chunks chunks, Workspace& workspace)
      : OnVectors(workspace), id_(id), per_row_(per_row), chunk_(workspace.temporary(chunks.most * per_row)) {
    workspace.need_contiguous(id);
  }

  const float* values(const Frame& frame, cpu::Range rows) override {
    cpu::broadcast(simd_, frame.values[id_].const_data_ptr<float>() + rows.first * per_row_, chunk_,
                   rows.count * per_row_);
    return chunk_;
  }
  float* gradient_room(cpu::Range /*rows*/) override { return nullptr; }

 private:
  ValueId id_;
  int64_t per_row_;
  float* chunk_;
};

}  // namespace

Chunks Chunks::of(cpu::Simd simd, int64_t rows, int64_t per_row, int64_t weights) {
  const int64_t most = divide_up(std::max(simd.lanes() == 1 ? kChunkFloats : kChunkVectors, weights), per_row);
  return {rows, divide_up(rows, divide_up(rows, most))};
}

std::unique_ptr<ChunkSource> make_source(const Node& node, Chunks chunks, Workspace& workspace) {
  if (auto source = make_normalising_source(node, chunks, workspace)) return source;
  const ValueId id = node.tensor(0);
  const int64_t per_row = workspace.value(id).count() / chunks.rows;
  if (workspace.graph().is_per_trial(id)) return std::make_unique<StoredSource>(id, per_row, workspace);
  return std::make_unique<SharedSource>(id, per_row, chunks, workspace);
}

}  // namespace hfta::fused::lanes
