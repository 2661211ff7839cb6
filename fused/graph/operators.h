#pragma once

#include <ATen/core/Reduction.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "fused/core/expression.h"

namespace hfta::fused {
struct Graph;
}

// The operators that rules and kernels know. Each stands for all of ATen's spellings of it, and holds its attributes.
// Tensors and real numbers stay among the node's arguments, at the positions that the operator's enum names, because
// trials may differ in them. Axes count from 0, and lists have an entry for every axis.
namespace hfta::fused::op {

// Any other operator, or a form of one below that its comment leaves out. It runs through ATen.
struct Opaque {};

// With a matrix of weights, at most a vector of biases, and nothing empty.
struct Linear {
  enum Position : size_t { kInput, kWeight, kBias };
};

// matmul, mm or bmm.
struct MatrixProduct {};

// Over one to three axes, of an input that has an axis of rows.
struct Convolution {
  enum Position : size_t { kInput, kWeight, kBias };
  std::vector<int64_t> stride, dilation;
  std::vector<int64_t> padding;  // At the start of each axis. The result's shape implies that at the end.
  int64_t groups = 1;
  bool is_transposed = false;
};

struct Pool {
  size_t axes = 0;
  bool is_max = false;
  bool is_adaptive = false;  // Then the shapes say all, and the rest is empty.
  std::vector<int64_t> kernel, stride, padding, dilation;
  bool counts_padding = false;  // In an average.
  std::optional<int64_t> divisor;
};

struct Reduction {
  enum Kind { kSum, kMean, kMax };
  Kind kind = kSum;
  std::vector<int64_t> axes;  // Ascending.
};

// Over one axis.
struct Argmax {
  int64_t axis = 0;
  bool keeps_axis = false;
};

// It updates both running statistics or neither. Their new values follow its result.
struct BatchNorm {
  enum Position : size_t { kInput, kWeight, kBias, kMean, kVariance, kMomentum = 6, kEps };
  bool from_batch = false;
};

struct LayerNorm {
  enum Position : size_t { kInput, kWeight = 2, kBias, kEps };
  int64_t axes = 0;  // The last ones, which it normalises together.
};

struct GroupNorm {
  enum Position : size_t { kInput, kGroups, kWeight, kBias, kEps };
  int64_t groups = 1;
};

struct Embedding {
  enum Position : size_t { kTable, kIndices };
  int64_t padding = -1;
  bool scales_by_frequency = false;
};

// Scaled dot-product attention with no dropout.
struct Attention {
  enum Position : size_t { kQuery, kKey, kValue, kMask, kScale = 6 };
  bool is_causal = false;
  bool has_scale = false;  // If not, it is one over the root of a key's length.
};

struct Softmax {
  int64_t axis = 0;
  bool is_logarithm = false;
};

// GELU is the exact one.
struct Activation {
  enum Position : size_t {
    kInput,
    kSlope = 1,
    kScale,
    kInputScale,
    kLow = 1,
    kHigh
  };  // Of leaky ReLU, ELU and hard tanh.
  enum Kind { kRelu, kLeakyRelu, kElu, kGelu, kSilu, kTanh, kSigmoid, kRelu6, kHardTanh, kHardSigmoid, kHardSwish };
  Kind kind = kRelu;
};

// One that draws. In evaluation it is a Reshape.
struct Dropout {
  enum Position : size_t { kInput, kRate };
};

// Numbers from 0 to below 1, with the draws that dropout would have at its site.
struct Uniform {};

// Any other that works element by element, on arguments that broadcast: see pointwise.h.
struct Pointwise {
  Expression expression;            // Its inputs are the positions of the node's arguments.
  std::vector<std::string> merged;  // The names of earlier nodes that it stands for too.
};

// One direction of one recurrent layer, after its inputs' product: see capture/recurrent.h.
struct Recurrence {
  enum Position : size_t { kInputs, kHidden, kCell, kWeight, kBias, kMask };
  enum Kind { kLstm, kGru, kTanh, kRelu };
  Kind kind = kLstm;
};

// Its result has its input's elements in the same order, so the two can share memory.
struct Reshape {};

// Any other operator that only picks and arranges elements, as a transpose or `cat` does.
struct Rearrange {
  std::optional<int64_t> unbound_axis;  // Of `unbind`.
};

// It picks elements too, but by its tensors of whole numbers, or fills some places with a number: indexing, padding,
// unfolding and upsampling to the nearest.
struct Gather {
  std::optional<size_t> fill;  // The position of that number, unless it is 0.
};

struct Cast {};

// The rest are for code that uses autograd itself: see capture/gradients.h.

// Gives a tensor in which gradients can be taken.
struct Leaf {};

// torch.autograd.grad
struct Gradients {
  enum Position : size_t { kOutputs, kInputs, kGiven, kIsDifferentiable };
};

// Gives its first list back. The gradients of its second are what `backward` makes of that one's and of the third.
// That graph's numbers are the node's, from kNumbers on.
struct CustomBackward {
  enum Position : size_t { kOutputs, kInputs, kSaved, kText, kNumbers };
  std::shared_ptr<const Graph> backward;
};

// Cross-entropy, which takes logits and has smoothing, or the negative log-likelihood.
struct ClassLoss {
  enum Position : size_t { kInput, kTargets, kClassWeights, kSmoothing = 5 };
  bool takes_logits = false;
  at::Reduction::Reduction reduction = at::Reduction::Mean;
  int64_t ignored = -100;
};

// Compares each element with its target. Any weights follow the targets.
struct ElementLoss {
  enum Position : size_t { kInput, kTargets };
  enum Kind { kSquared, kAbsolute, kSmoothAbsolute, kHuber, kLogistic };
  Kind kind = kSquared;
  at::Reduction::Reduction reduction = at::Reduction::Mean;
};

}  // namespace hfta::fused::op

namespace hfta::fused {

using Operator =
    std::variant<op::Opaque, op::Linear, op::MatrixProduct, op::Convolution, op::Pool, op::Reduction, op::Argmax,
                 op::BatchNorm, op::LayerNorm, op::GroupNorm, op::Embedding, op::Attention, op::Softmax, op::Activation,
                 op::Dropout, op::Uniform, op::Pointwise, op::Recurrence, op::Reshape, op::Rearrange, op::Gather,
                 op::Cast, op::Leaf, op::Gradients, op::CustomBackward, op::ClassLoss, op::ElementLoss>;

// What an operator does in half precision. It holds for every form of it, opaque ones too.
enum class HalfPrecision {
  kStaysFull,  // Its arguments are cast back to float32.
  kLowered,    // A product: its arguments are cast down.
  kPassedOn,   // It rounds nothing, so it takes what it is given.
};

}  // namespace hfta::fused
