#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "search/distribution.h"
#include "search/value.h"

namespace hfta::search {

// Holds when the named parameter is active and has one of `values` or, if negated, none of them.
struct Condition {
  std::string name;
  std::vector<Value> values;
  bool negated = false;

  [[nodiscard]] bool accepts(const Value& value) const;
  bool operator==(const Condition&) const = default;
};

struct Parameter {
  std::string name;
  Distribution distribution;
  std::vector<Condition> conditions;  // It is active in a configuration where all of them hold.

  [[nodiscard]] bool is_active(const Params& params) const;
  bool operator==(const Parameter&) const = default;
};

// Parameters with different names, each after those that its conditions name.
using Space = std::vector<Parameter>;

// Null if there is none of that name.
[[nodiscard]] const Parameter* find_parameter(const Space& space, const std::string& name);

// Orders parameters as a Space needs, whatever order they come in: by name, but each as soon as it can follow the
// parameters that it depends on. Those whose conditions form a cycle, or name no parameter, are left out.
[[nodiscard]] Space in_dependency_order(std::vector<Parameter> parameters);

// Completes `given` with a draw of each active parameter that it lacks. A parameter's draw depends only on `key` and
// its own name and distribution.
[[nodiscard]] Params draw(const Space& space, uint64_t key, Params given = {});

// Whether `draw` can give this configuration from nothing.
[[nodiscard]] bool contains(const Space& space, const Params& params);

}  // namespace hfta::search
