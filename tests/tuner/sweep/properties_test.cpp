#include <gtest/gtest.h>
#include <rapidcheck.h>
#include <rapidcheck/gtest.h>

#include <nlohmann/json.hpp>

#include "search/plan.h"
#include "tests/tuner/sweep/reading.h"
#include "tuner/sweep/catalog.h"
#include "tuner/sweep/changes.h"
#include "tuner/sweep/read_distribution.h"

namespace hfta::tuner {
namespace {

std::string one_of(const std::vector<std::string>& options) {
  return *rc::gen::resize(100, rc::gen::elementOf(options));
}

std::string any_number() {
  return one_of(
      {"0", "1", "2", "7", "100", "0.1", "0.25", "0.9", "1.0", "1e-5", "0.12345678901234568", "-3", "1e18", "1e300"});
}

// Often not valid, and often at the edge of what is.
std::string any_entry() {
  const std::string kind = one_of({"list", "steps", "bounds", "range", "range", "range"});
  if (kind == "list")
    return "{values: [" + any_number() + ", " + any_number() + one_of({"]}", "], probabilities: [0.3, 0.7]}"});
  const std::string bounds = "min: " + one_of({"0", "1", "1e-5", "0.1", "-3"}) + ", max: " + any_number();
  if (kind != "range") return "{" + bounds + (kind == "steps" ? ", step: " + any_number() : "") + "}";
  const std::string name = one_of(range_names());
  std::string numbers = bounds;
  if (name.ends_with("normal")) numbers = "mu: " + any_number() + ", sigma: " + any_number();
  if (name.ends_with("beta")) numbers = "a: " + any_number() + ", b: " + any_number();
  return "{distribution: " + name + ", " + numbers + (name.starts_with("q_") ? ", q: " + any_number() : "") + "}";
}

void assert_reads_back(const Sweep& sweep) {
  const std::string json = to_json(sweep);
  RC_ASSERT(nlohmann::json::accept(json));
  const Sweep stored = sweep_from_json(json, "a.db");
  RC_ASSERT((stored.search == sweep.search));
  RC_ASSERT(to_json(stored) == json);
  RC_ASSERT(compare(stored, sweep).fields.empty());
}

RC_GTEST_PROP(SweepProperty, WhatIsAcceptedDrawsValidValuesAndReadsBack, ()) {
  for (int i = 0; i < 10; ++i) {
    const std::string name = one_of({"lr", "dropout", "beta2", "width", "depth", "seed", "epochs", "free"});
    const std::string method = one_of({"random", "random", "random", "grid"});
    const std::string entry = name + ": " + any_entry();
    const std::string file = name == "free" ? without_data(entry, method) : with_data(entry, "", method);
    if (refusal(file) != "accepted") continue;
    RC_LOG() << file;
    const Sweep sweep = parse(file);
    assert_reads_back(sweep);
    const ParameterSpec* spec = find_spec(name);
    for (const double u : {0x1p-53, 0.3, 1 - 0x1p-53}) {
      const search::Value value = search::quantile(sweep.search.space[0].distribution, u);
      RC_ASSERT((spec != nullptr ? spec->limits : Limits()).contains(search::to_number(value).value()));
      if (spec != nullptr) RC_ASSERT(std::holds_alternative<double>(value) == spec->is_real());
    }
  }
}

RC_GTEST_PROP(SweepProperty, AnyTextSurvivesBeingStored, ()) {
  const auto any_text = [] {
    std::string text = "t";
    for (int i = 0; i < 6; ++i) {
      text += one_of({"\"", "\\", "\n", "\t", "\x04", "\x7f", " ", ": ", " #", "'", "é", "\u0085", "\u2028", "\ufeff",
                      "😀", "{", ",", "1"});
    }
    return text;
  };
  Sweep sweep = parse(without_data("a: 1"));
  sweep.name = any_text();
  sweep.search.space = {{any_text(), search::Choice{{any_text(), "1", "null", "true", "", 1.0, search::Value()}}}};
  assert_reads_back(sweep);
}

// `refusal` lets any exception but InputError through.
RC_GTEST_PROP(SweepProperty, ADamagedFileIsReadOrRefusedWithItsPlace, ()) {
  const std::string whole = with_data(
      "optimizer: &o [sgd, adam]\nlr: {distribution: log_uniform_values, min: 1e-4, max: 1}\n"
      "g:\n  parameters:\n    momentum: {min: 0, max: 0.9, step: 0.1, when: {optimizer: *o}}",
      "metric: {name: 'val_loss'}\nearly_terminate: {min_iter: 2}\ntry_first:\n- lr: 0.1\n");
  for (int i = 0; i < 10; ++i) {
    std::string file = whole;
    for (int edits = 0; edits < 2; ++edits) {
      file.replace(*rc::gen::resize(100, rc::gen::inRange<size_t>(0, file.size())), *rc::gen::inRange(0, 6),
                   one_of({"", "\n", " ", ",", ":", "[", "]", "{", "}", "\"", "-", "\t", "*", "&", "?", "!", "|",
                           "null", "<<: "}));
    }
    RC_LOG() << file;
    const std::string message = refusal(file);
    RC_ASSERT(message == "accepted" || (message.starts_with("s.yaml:") && message.find('\n') != std::string::npos));
  }
}

}  // namespace
}  // namespace hfta::tuner
