#pragma once

#include <c10/core/ScalarType.h>

#include <optional>

namespace hfta::fused {

// The arithmetic of a trial's products and convolutions. Weights, their gradients and the optimizer's state keep the
// module's own type.
enum class Precision {
  kFp32,  // The module's own type throughout.
  kTf32,  // As kFp32, but a GPU's tensor cores may round the factors to 10 bits. On a CPU it is kFp32.
  kBf16,
  kFp16,  // With a loss scale per trial. A trial skips the steps in which its gradients overflow.
};

[[nodiscard]] constexpr std::optional<c10::ScalarType> half_type_of(Precision precision) {
  if (precision == Precision::kBf16) return c10::kBFloat16;
  return precision == Precision::kFp16 ? std::optional(c10::kHalf) : std::nullopt;
}

}  // namespace hfta::fused
