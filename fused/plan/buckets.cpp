#include <algorithm>
#include <ranges>
#include <set>

#include "fused/core/errors.h"
#include "fused/graph/padding.h"
#include "fused/plan/stages.h"

namespace hfta::fused {
namespace {

// A GPU takes about as long to launch a small step as to pass over this much memory, so below it padding is free.
constexpr int64_t kFreeBytes = int64_t{128} << 20;
constexpr int64_t kMostGrowth = 2;

// The recipes that have one structure.
struct Shape {
  const Structure* structure;
  std::vector<size_t> members;
  int64_t bytes = 0;  // For one trial.
};

// Shapes that are padded together, largest first.
struct Bucket {
  std::vector<const Shape*> shapes;
  std::vector<std::vector<SizeRange>> ranges;  // By pass.
  int64_t trials = 0;
  int64_t own_bytes = 0;

  void add(const Shape& shape) {
    shapes.push_back(&shape);
    ranges.resize(shape.structure->passes.size());
    for (size_t pass = 0; pass < ranges.size(); ++pass) widen(ranges[pass], shape.structure->passes[pass].graph);
    trials += std::ssize(shape.members);
    own_bytes += std::ssize(shape.members) * shape.bytes;
  }

  void pad_weights(Structure& structure) const {
    const std::vector<ValueId>& ids = structure.passes[0].graph.weights;
    for (size_t weight = 0; weight < ids.size(); ++weight)
      structure.weights[weight].sizes = ranges[0][ids[weight]].most;
  }

  [[nodiscard]] bool pays(const PlanOptions& options) const {
    Structure largest = *shapes[0]->structure;
    pad_weights(largest);
    for (size_t pass = 0; pass < ranges.size(); ++pass) {
      std::vector<Value>& values = largest.passes[pass].graph.values;
      for (size_t id = 0; id < values.size(); ++id) values[id].sizes = ranges[pass][id].most;
    }
    const int64_t each = options.backends.back()->estimate_bytes(largest, 1, options.device);
    const bool pair_fits = options.memory == 0 || 2 * each <= options.memory;
    return pair_fits && trials * each <= std::max(kFreeBytes, kMostGrowth * own_bytes);
  }

  // A few, so that each axis that varies has padding in one of them.
  [[nodiscard]] std::vector<const Shape*> shapes_to_check() const {
    std::vector<const Shape*> chosen;
    std::set<std::pair<size_t, size_t>> covered;  // Values and axes of the first pass.
    for (const Shape* shape : std::views::reverse(shapes)) {
      const size_t before = covered.size();
      for (size_t id = 0; const Value& value : shape->structure->passes[0].graph.values) {
        for (size_t axis = 0; axis < value.sizes.size(); ++axis) {
          if (value.sizes[axis] < ranges[0][id].most[axis]) covered.emplace(id, axis);
        }
        ++id;
      }
      if (covered.size() > before) chosen.push_back(shape);
    }
    return chosen;
  }

  [[nodiscard]] std::shared_ptr<const Capture> padded(const Capture& own, CaptureCache& cache) const {
    Capture capture = own;
    Structure structure = *own.structure;
    pad_weights(structure);
    for (size_t pass = 0; pass < ranges.size(); ++pass)
      pad(structure.passes[pass].graph, capture.literals[pass], ranges[pass]);
    capture.unpadded =
        std::exchange(capture.structure, cache.intern(std::make_shared<Structure>(std::move(structure))));
    return std::make_shared<const Capture>(std::move(capture));
  }
};

// With an eps of 0, an optimizer would divide the padding's zeros by each other.
bool keeps_zeros(const OptimizerSettings& settings) {
  return settings.kind == OptimizerKind::kSgd || settings.eps > 1e-30;
}

// Lists of shapes that differ only in sizes.
std::map<std::string, std::vector<Shape>> find_families(std::span<const Recipe> recipes, const Captures& captures,
                                                        const PlanOptions& options) {
  std::map<const Structure*, size_t> places;
  std::vector<Shape> shapes;
  for (size_t index = 0; index < captures.size(); ++index) {
    const Structure* structure = captures[index]->structure.get();
    if (!structure || !std::ranges::all_of(recipes[index].optimizers, keeps_zeros)) continue;
    if (places.try_emplace(structure, shapes.size()).second) {
      shapes.push_back({structure, {}, options.backends.back()->estimate_bytes(*structure, 1, options.device)});
    }
    shapes[places[structure]].members.push_back(index);
  }
  std::ranges::stable_sort(shapes, std::greater(), &Shape::bytes);
  std::map<std::string, std::vector<Shape>> families;
  for (Shape& shape : shapes) families[shape.structure->text_without_sizes()].push_back(std::move(shape));
  return families;
}

std::vector<Bucket> cut_into_buckets(const std::vector<Shape>& family, const PlanOptions& options) {
  std::vector<Bucket> buckets(1);
  for (const Shape& shape : family) {
    Bucket larger = buckets.back();
    larger.add(shape);
    if (larger.shapes.size() == 1 || larger.pays(options)) {
      buckets.back() = std::move(larger);
    } else {
      buckets.emplace_back().add(shape);
    }
  }
  return buckets;
}

// Throws CannotPad, and then changes nothing.
void pad_bucket(const Bucket& bucket, std::span<const Recipe> recipes, Captures& captures, CaptureCache& cache,
                const Backend& checker, bool is_for_plan) {
  const std::shared_ptr<const Capture> sample = bucket.padded(*captures[bucket.shapes.back()->members[0]], cache);
  std::map<const Capture*, std::shared_ptr<const Capture>> padded;
  for (const Shape* shape : bucket.shapes) {
    for (const size_t index : std::span(shape->members).first(is_for_plan ? 1 : shape->members.size())) {
      const Capture& own = *captures[index];
      if (padded.contains(&own)) continue;
      const std::shared_ptr<const Capture> made = bucket.padded(own, cache);
      if (made->structure != sample->structure) throw CannotPad("a whole-number argument");
      if (!is_for_plan) padded[&own] = made;
    }
  }
  for (const Shape* shape : bucket.shapes_to_check()) {
    const size_t index = shape->members[0];
    if (cache.refusal(recipes[index], bucket.padded(*captures[index], cache), checker).empty()) continue;
    throw CannotPad("a step that padding changes");
  }
  for (const Shape* shape : bucket.shapes) {
    Capture stand_in = *sample;
    stand_in.unpadded = captures[shape->members[0]]->structure;
    const auto for_plan = std::make_shared<const Capture>(std::move(stand_in));
    for (const size_t index : shape->members)
      captures[index] = is_for_plan ? for_plan : padded.at(captures[index].get());
  }
}

}  // namespace

std::map<size_t, std::string> pad_like_shapes(std::span<const Recipe> recipes, Captures& captures, CaptureCache& cache,
                                              const PlanOptions& options, const Backend& checker, bool is_for_plan) {
  std::map<size_t, std::string> why_not;
  if (!options.backends.back()->pads(options.device) || options.width == 1) return why_not;
  for (auto& [text, family] : find_families(recipes, captures, options)) {
    if (family.size() == 1) continue;
    try_within_memory([&] {
      std::erase_if(family, [&](const Shape& shape) {
        return !cache.refusal(recipes[shape.members[0]], captures[shape.members[0]], checker).empty();
      });
      for (const Bucket& bucket : cut_into_buckets(family, options)) {
        try {
          if (bucket.shapes.size() > 1) pad_bucket(bucket, recipes, captures, cache, checker, is_for_plan);
        } catch (const std::exception& obstacle) {
          rethrow_if_out_of_memory(obstacle);
          for (const Shape* shape : bucket.shapes) {
            why_not[shape->members[0]] =
                c10::str("its sizes cannot be padded, since those that differ reach ", first_line_of(obstacle));
          }
        }
      }
    });
  }
  return why_not;
}

}  // namespace hfta::fused
