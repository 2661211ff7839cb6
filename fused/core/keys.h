#pragma once

#include <cstdint>

// A trial's random draws are a function of its seed, its step, the phase and the operator's *site*: its place among
// the random operators of the trial's own code. So there is no generator to save, and neighbours cannot matter.
// CUDA kernels call these too. Results depend on every bit of them, so they may never change.
namespace hfta::fused {

// The templates take unsigned integers, or a tensor of them.

// One round of SplitMix64.
template <typename Key, typename Word>
constexpr Key absorb(const Key& key, const Word& word) {
  Key bits = key + (word + uint64_t{1}) * uint64_t{0x9e3779b97f4a7c15};
  bits = (bits ^ (bits >> 30)) * uint64_t{0xbf58476d1ce4e5b9};
  bits = (bits ^ (bits >> 27)) * uint64_t{0x94d049bb133111eb};
  return bits ^ (bits >> 31);
}

// The key of one pass through a step function. `stream` tells apart the passes of one step.
constexpr uint64_t pass_key(uint64_t seed, int64_t step, int64_t stream) {
  return absorb(absorb(absorb(uint64_t{0}, seed), step), stream);
}

// The key of one random operator in that pass.
constexpr uint64_t site_key(uint64_t pass, int64_t site) { return absorb(pass, site); }

inline constexpr uint32_t kDropoutFactors[] = {0x21f0aaad, 0x735a2d97};

// An element's 24-bit draw: an xorshift-multiply hash of its index. The key's high half enters midway, so that two
// keys never give shifted copies of a stream.
template <typename Bits>
constexpr Bits dropout_hash(const Bits& index, const Bits& key_low, const Bits& key_high) {
  constexpr uint32_t kFirst = kDropoutFactors[0], kSecond = kDropoutFactors[1];
  Bits bits = index + key_low;
  bits = (bits ^ (bits >> 16)) * kFirst;
  bits = ((bits ^ (bits >> 15)) + key_high) * kSecond;
  return (bits ^ (bits >> 15)) >> 8;
}

constexpr uint32_t dropout_draw(uint64_t key, int64_t index) { return dropout_hash<uint32_t>(index, key, key >> 32); }

// An element is dropped if its draw is below this: rate * 2^24, with halves rounded up.
constexpr uint32_t dropout_threshold(double rate) { return (static_cast<uint32_t>(rate * 0x1p25) + 1) / 2; }

// What a kept element is multiplied by.
constexpr double dropout_scale(double rate) { return rate < 1 ? 1 / (1 - rate) : 0; }

}  // namespace hfta::fused
