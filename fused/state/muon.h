#pragma once

#include <span>
#include <vector>

#include "fused/state/optimizer.h"

namespace hfta::fused {

// Muon's steps for many slots at once, in batched products on any device. The store must outlive it.
class Muon {
 public:
  // One matrix of one trial.
  struct Member {
    size_t weight = 0;
    int64_t slot = 0;
    std::vector<int64_t> sizes;  // The trial's own, if the store's are padded.
    size_t group = 0;
  };
  struct Step {
    const Member* member;
    MuonSettings settings;
  };

  Muon(Store& store, std::vector<Member> members);

  [[nodiscard]] const std::vector<Member>& members() const { return members_; }
  // By the store's gradients, over their loss scales.
  void take(std::span<const Step> steps);

  [[nodiscard]] StateView state_of(size_t weight) const;

 private:
  // For steps with one weight and one iteration.
  void take_together(std::span<const Step> steps);

  Store& store_;
  std::vector<Member> members_;
  at::Tensor momenta_;  // A plane.
};

}  // namespace hfta::fused
