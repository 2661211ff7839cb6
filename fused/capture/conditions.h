#pragma once

#include <optional>
#include <string>
#include <vector>

#include "fused/capture/guards.h"
#include "fused/capture/hook.h"
#include "fused/capture/tracker.h"

namespace hfta::fused {

// "`item`"
[[nodiscard]] std::string short_name(const Call& call);
[[nodiscard]] std::string reads_on_host(const std::string& how);

// What a recording assumes of tensors' contents, as Booleans of its graph. They become its guards. Methods throw
// Unfusable for what no guard can hold.
class Conditions {
 public:
  Conditions(Graph& graph, Tracker& tracker, std::string (*find_place)())
      : graph_(graph), tracker_(tracker), find_place_(find_place) {}

  // That a call which reads on the host gives `seen` again.
  void add_read(const Call& call, const std::vector<Argument>& arguments, const c10::IValue& seen);
  // That any call whose result has a shape by the data gives the same shape again.
  void add_shape(const Call& call);
  [[nodiscard]] std::optional<Unfusable> first() const;

  // Call these before and after the graph is simplified.
  void add_as_outputs();
  [[nodiscard]] Guards split_off(Literals& literals);

 private:
  struct Condition {
    ValueId holds = kNoValue;
    Unfusable reason;
    bool decides_shape = false;  // Then all trials must agree in it.
  };

  void add(ValueId read, const c10::IValue& seen, const std::string& reason, bool decides_shape);

  Graph& graph_;
  Tracker& tracker_;
  std::string (*find_place_)();
  std::vector<Condition> conditions_;
};

}  // namespace hfta::fused
