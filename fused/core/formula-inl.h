// Every optimizer's arithmetic, for numbers, vectors and tensors. It has no guard, because Highway needs it again in
// the namespace of each instruction set. Whoever includes it provides `mul_add`, `negated` and `sqrt`.

// One step of a weight and its two moments, which start at zero. SGD leaves the second alone.
template <typename T>
HFTA_DEVICE void apply_formula(Formula formula, const Coefficients<T>& c, const T& gradient, T& weight, T& first,
                               T& second) {
  const T g = mul_add(c[kDecay], weight, gradient * c[kClip]);
  if (formula == Formula::kSgd) {
    first = mul_add(c[kKeepFirst], first, g);
    const T change = mul_add(c[kRate] * c[kGainFirst], first, c[kRate] * c[kGainSecond] * g);
    weight = mul_add(weight, c[kShrink], negated(change));
    return;
  }
  second = mul_add(c[kKeepSecond], second, c[kGainSecond] * g * g);
  T change;
  if (formula == Formula::kAdam) {
    first = mul_add(c[kKeepFirst], first, c[kGainFirst] * g);
    change = first / (sqrt(second) + c[kEps]);
  } else if (formula == Formula::kRmsprop) {
    change = first = mul_add(c[kKeepFirst], first, g / (sqrt(second) + c[kEps]));
  } else {
    change = g * sqrt((first + c[kEps]) / (second + c[kEps]));
    first = mul_add(c[kKeepFirst], first, c[kGainFirst] * change * change);
  }
  weight = mul_add(negated(c[kRate]), change, weight * c[kShrink]);
}
