#include <ATen/ExpandUtils.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/functorch/DynamicLayer.h>
#include <c10/core/DefaultDtype.h>

#include <numbers>

#include "fused/capture/rewritings.h"

namespace hfta::fused {
namespace {

// A draw has 24 bits, so a wider range of whole numbers would be uneven.
constexpr int64_t kMostWholeNumbers = 4096;

at::Tensor uniform(at::IntArrayRef sizes) {
  std::vector<c10::IValue> stack = {sizes};
  operator_named("hfta::uniform").callBoxed(stack);
  return stack[0].toTensor();
}

// Each draw stands for the middle of its step, so none is infinite.
at::Tensor normal(at::IntArrayRef sizes) {
  return uniform(sizes).mul(2).add(0x1p-24 - 1).erfinv().mul(std::numbers::sqrt2);
}

// LibTorch would raise, but a fused step cannot stop to look. So the trial diverges.
at::Tensor nan_unless(const at::Tensor& is_valid, const at::Tensor& numbers) {
  return numbers.masked_fill(is_valid.logical_not(), NAN);
}

class RandomCall {
 public:
  RandomCall(const c10::OperatorHandle& op, Arguments arguments) : schema_(op.schema()), arguments_(arguments) {}

  // None if it has no such argument.
  [[nodiscard]] c10::IValue operator[](const char* name) const {
    const std::optional<int> position = schema_.argumentIndexWithName(name);
    return position ? arguments_[*position] : c10::IValue();
  }
  [[nodiscard]] at::Tensor self() const { return arguments_[0].isTensor() ? arguments_[0].toTensor() : at::Tensor(); }
  [[nodiscard]] std::vector<int64_t> sizes() const {
    return self().defined() ? self().sizes().vec() : (*this)["size"].toIntVector();
  }
  [[nodiscard]] at::ScalarType type() const {
    if ((*this)["dtype"].isInt()) return (*this)["dtype"].toScalarType();
    if (self().defined()) return self().scalar_type();
    return schema_.name() == "aten::randint" || schema_.name() == "aten::randperm"
               ? at::kLong
               : c10::get_default_dtype_as_scalartype();
  }

  // Undefined for an operator that is not known, and for arguments that LibTorch should refuse.
  [[nodiscard]] at::Tensor numbers() const {
    const std::string_view name = base_name(schema_.name());
    const auto real = [&](const char* argument) { return (*this)[argument].toDouble(); };
    if (name == "bernoulli" || name == "bernoulli_") {
      if (!(*this)["p"].isDouble()) {
        const at::Tensor chances = ((*this)["p"].isTensor() ? (*this)["p"].toTensor() : self()).detach();
        if (!at::isFloatingType(type())) return {};
        return nan_unless(chances.ge(0).logical_and(chances.le(1)), uniform(sizes()).lt(chances).to(type()));
      }
      return real("p") >= 0 && real("p") <= 1 ? uniform(sizes()).lt(real("p")) : at::Tensor();
    }
    if ((name == "randint" || name == "randint_like") && (*this)["high"].isInt()) {
      const int64_t low = (*this)["low"].isInt() ? (*this)["low"].toInt() : 0, range = (*this)["high"].toInt() - low;
      if (range < 1 || range > kMostWholeNumbers) return {};
      return uniform(sizes()).mul(range).floor().clamp_max(range - 1).to(at::kLong).add(low);
    }
    if (name == "randperm" && arguments_[0].toInt() <= kMostWholeNumbers)
      return uniform({arguments_[0].toInt()}).argsort(/*stable=*/true, 0);
    if (schema_.overload_name() == "Tensor_Tensor" && name == "normal") {
      const at::Tensor deviation = (*this)["std"].toTensor().detach();
      const at::Tensor noise = normal(at::infer_size(self().sizes(), deviation.sizes()));
      return nan_unless(deviation.ge(0), noise.mul(deviation).add(self().detach()));
    }
    if (schema_.overload_name() == "Tensor_float" && name == "normal" && real("std") >= 0)
      return normal(sizes()).mul(real("std")).add(self().detach());
    if (type() != at::kFloat && type() != at::kDouble) return {};
    if (name == "rand" || name == "rand_like") return uniform(sizes());
    if (name == "randn" || name == "randn_like") return normal(sizes());
    if (name == "uniform_" && real("from") <= real("to"))
      return uniform(sizes()).to(type()).mul(real("to") - real("from")).add(real("from"));
    if ((name == "normal_" || schema_.overload_name() == "float_float") && real("std") >= 0)
      return normal(sizes()).to(type()).mul(real("std")).add(real("mean"));
    if (name == "exponential_" && real("lambd") > 0)
      return uniform(sizes()).add(0x1p-25).clamp_max(1 - 0x1p-24).log().to(type()).div(-real("lambd"));
    return {};
  }

 private:
  const c10::FunctionSchema& schema_;
  Arguments arguments_;
};

}  // namespace

Rewritten through_uniform_draws(const c10::OperatorHandle& op, Arguments arguments) {
  const c10::FunctionSchema& schema = op.schema();
  if (!schema.name().starts_with("aten::") || !draws(op, arguments) || schema.argumentIndexWithName("out") ||
      at::functorch::maybeCurrentDynamicLayer()) {
    return {};
  }
  const RandomCall call(op, arguments);
  const at::Tensor numbers = call.numbers();
  if (!numbers.defined()) return {};
  return {{schema.name().ends_with('_') ? call.self().copy_(numbers) : numbers.to(call.type())}};
}

}  // namespace hfta::fused
