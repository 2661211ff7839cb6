#include "fused/exec/segments.h"

#include <algorithm>
#include <map>

#include "fused/exec/alignment.h"

namespace hfta::fused {
namespace {

// What stands at one place of a joint step, in each section's own graph.
using Ids = std::vector<ValueId>;

std::vector<Ids> side_by_side(const JointStep& joint, const std::function<Ids(const Node&)>& ids_of) {
  std::vector<Ids> places(ids_of(*joint.steps[0]).size());
  for (const Node* step : joint.steps) {
    for (size_t place = 0; const ValueId id : ids_of(*step)) places[place++].push_back(id);
  }
  return places;
}

class Cutter {
 public:
  Cutter(std::span<const std::shared_ptr<const Capture>> captures, std::span<const Section> sections, size_t pass)
      : captures_(captures), sections_(sections), pass_(pass) {
    for (const Section& section : sections) {
      lists_.emplace_back(*captures[section.first]->structure, pass);
      makers_.emplace_back(lists_.back().origins.size());
    }
  }

  std::vector<Segment> cut() {
    for (const JointStep& joint : align(lists_)) {
      if (!continues_last(joint)) open(joint);
      add(joint);
    }
    std::vector<Segment> segments;  // Only now is it known what each must give to later ones.
    segments.reserve(drafts_.size());
    for (Draft& draft : drafts_) segments.push_back(finish(draft, segments));
    return segments;
  }

 private:
  struct Draft {
    Segment segment;
    size_t first_section = 0;
    Graph graph;
    std::vector<Literals> literals;  // By slot.
    std::map<Ids, ValueId> values;
  };
  struct Maker {
    size_t segment = 0;
    ValueId id = kNoValue;
  };

  // Whether the step can join the last segment. Each of its inputs must be one value of that segment for all sections,
  // or come from outside it for all.
  [[nodiscard]] bool continues_last(const JointStep& joint) const {
    if (drafts_.empty()) return false;
    const Draft& last = drafts_.back();
    if (last.first_section != joint.first_list || last.segment.section_widths.size() != joint.steps.size()) {
      return false;
    }
    for (const Ids& ids : side_by_side(joint, &Node::inputs)) {
      if (last.values.contains(ids)) continue;
      for (size_t i = 0; i < ids.size(); ++i) {
        const Maker& maker = makers_[last.first_section + i][ids[i]];
        if (maker.id != kNoValue && maker.segment + 1 == drafts_.size()) return false;
      }
    }
    return true;
  }

  void open(const JointStep& joint) {
    Draft& draft = drafts_.emplace_back();
    draft.first_section = joint.first_list;
    draft.segment.first_slot = sections_[joint.first_list].first;
    for (const Section& section : sections_.subspan(joint.first_list, joint.steps.size())) {
      draft.segment.section_widths.push_back(section.count);
      draft.literals.resize(draft.literals.size() + section.count);
    }
    draft.graph.values.emplace_back();
    draft.graph.outputs.push_back(0);
  }

  void add(const JointStep& joint) {
    Draft& draft = drafts_.back();
    Node node = *joint.steps[0];
    const std::vector<Ids> inputs = side_by_side(joint, &Node::inputs);
    auto next_input = inputs.begin();
    const auto translate = [&](ValueId& id) {
      if (id != kNoValue) id = input(*next_input++);
    };
    for (size_t place = 0; place < node.arguments.size(); ++place) {
      Argument& argument = node.arguments[place];
      if (auto* tensor = std::get_if<TensorArgument>(&argument)) translate(tensor->id);
      if (auto* list = std::get_if<ListArgument>(&argument)) std::ranges::for_each(list->ids, translate);
      if (auto* number = std::get_if<NumberArgument>(&argument)) {
        number->index = draft.literals[0].numbers.size();
        for_each_trial([&](size_t section, const Literals& own, Literals& joined) {
          joined.numbers.push_back(own.numbers[std::get<NumberArgument>(joint.steps[section]->arguments[place]).index]);
        });
      }
    }
    for (size_t place = 0; const Ids& ids : side_by_side(joint, &Node::results)) {
      node.results[place++] = ids[0] == kNoValue ? kNoValue : result(ids);
    }

    const auto outer = [&] { return static_cast<size_t>(std::get<c10::IValue>(node.arguments[1]).toInt()); };
    if (node.name == StepList::kOutput) {
      draft.segment.results.push_back({output_for(draft.graph, node.tensor(0)), outer()});
    } else if (node.name == StepList::kUpdate) {
      draft.graph.updates.push_back({sections_[draft.first_section].places[outer()], node.tensor(0)});
    } else {
      draft.graph.nodes.push_back(std::move(node));
    }
  }

  // The functions below work on the last draft.

  void for_each_trial(const std::function<void(size_t section, const Literals& own, Literals& joined)>& work) {
    Draft& draft = drafts_.back();
    for (size_t section = 0, trial = 0; section < draft.segment.section_widths.size(); ++section) {
      for (int64_t i = 0; i < draft.segment.section_widths[section]; ++i, ++trial) {
        work(section, captures_[draft.segment.first_slot + trial]->literals[pass_], draft.literals[trial]);
      }
    }
  }

  ValueId new_value(const Ids& ids) {
    Draft& draft = drafts_.back();
    draft.graph.values.push_back(lists_[draft.first_section].graph->values[ids[0]]);
    return draft.values[ids] = static_cast<ValueId>(draft.graph.values.size() - 1);
  }

  ValueId result(const Ids& ids) {
    const ValueId id = new_value(ids);
    for (size_t i = 0; i < ids.size(); ++i)
      makers_[drafts_.back().first_section + i][ids[i]] = {drafts_.size() - 1, id};
    return id;
  }

  ValueId input(const Ids& ids) {
    Draft& draft = drafts_.back();
    if (const auto known = draft.values.find(ids); known != draft.values.end()) return known->second;
    const ValueId id = new_value(ids);
    const auto origin = [&](size_t section) { return lists_[draft.first_section + section].origins[ids[section]]; };
    switch (origin(0).kind) {
      case Origin::kBatch:
        draft.graph.batch.push_back(id);
        draft.segment.batch.push_back({static_cast<size_t>(id), origin(0).index});
        break;
      case Origin::kWeight:
        draft.graph.weights.push_back(id);
        draft.segment.weights.push_back(
            {static_cast<size_t>(id), sections_[draft.first_section].places[origin(0).index]});
        break;
      case Origin::kConstant:
        draft.graph.constants.push_back(id);
        for_each_trial([&](size_t section, const Literals& own, Literals& joined) {
          joined.constants.push_back(own.constants[origin(section).index]);
        });
        break;
      case Origin::kComputed:
        draft.segment.imports.push_back({id, sources_of(ids)});
        break;
    }
    return id;
  }

  std::vector<Segment::Source> sources_of(const Ids& ids) {
    std::vector<Segment::Source> sources;
    for (size_t section = drafts_.back().first_section; const ValueId id : ids) {
      const Maker& maker = makers_[section][id];
      Draft& from = drafts_[maker.segment];
      const size_t output = output_for(from.graph, maker.id);
      if (sources.empty() || sources.back().segment != maker.segment || sources.back().output != output) {
        sources.push_back({maker.segment, output, section - from.first_section});
      }
      ++sources.back().sections;
      ++section;
    }
    return sources;
  }

  static size_t output_for(Graph& graph, ValueId id) {
    const size_t place = std::ranges::find(graph.outputs, id) - graph.outputs.begin();
    if (place == graph.outputs.size()) graph.outputs.push_back(id);
    return place;
  }

  static Segment finish(Draft& draft, std::span<const Segment> earlier) {
    for (const auto& [id, sources] : draft.segment.imports) {
      const FusedGraph& from = *earlier[sources[0].segment].graph;
      const bool is_shared = sources.size() == 1 && !from.is_per_trial(from.outputs[sources[0].output]);
      (is_shared ? draft.graph.batch : draft.graph.weights).push_back(id);
    }
    std::vector<const Literals*> literals;
    literals.reserve(draft.literals.size());
    for (const Literals& trial : draft.literals) literals.push_back(&trial);
    draft.segment.graph = std::make_unique<FusedGraph>(draft.graph, literals);
    return std::move(draft.segment);
  }

  std::span<const std::shared_ptr<const Capture>> captures_;
  std::span<const Section> sections_;
  size_t pass_;
  std::vector<StepList> lists_;             // By section.
  std::vector<std::vector<Maker>> makers_;  // By section, and a computed value's id in its own graph.
  std::vector<Draft> drafts_;
};

}  // namespace

Segment whole_segment(const Graph& graph, std::span<const Literals* const> trials) {
  Segment segment{.section_widths = {std::ssize(trials)}, .graph = std::make_unique<FusedGraph>(graph, trials)};
  for (size_t i = 0; i < graph.batch.size(); ++i) segment.batch.push_back({static_cast<size_t>(graph.batch[i]), i});
  for (size_t i = 0; i < graph.weights.size(); ++i)
    segment.weights.push_back({static_cast<size_t>(graph.weights[i]), i});
  for (size_t i = 0; i < graph.outputs.size(); ++i) segment.results.push_back({i, i});
  return segment;
}

std::vector<Segment> cut_into_segments(std::span<const std::shared_ptr<const Capture>> captures, size_t pass) {
  const StoreLayout layout = lay_out_store(captures);
  if (layout.sections.size() > 1) return Cutter(captures, layout.sections, pass).cut();
  std::vector<const Literals*> literals;
  for (const auto& capture : captures) literals.push_back(&capture->literals[pass]);
  std::vector<Segment> whole;
  whole.push_back(whole_segment(captures[0]->structure->passes[pass].graph, literals));
  return whole;
}

}  // namespace hfta::fused
