// The functions of Array that copy trials out and in.
#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros.h>

#include <algorithm>
#include <map>

#include "fused/core/tensors.h"
#include "fused/exec/array.h"
#include "fused/exec/array_parts.h"
#include "fused/state/store.h"

namespace hfta::fused {
namespace {

// The names in TrialState::training are part of the checkpoint format.
constexpr const char* kSteps = "steps";
constexpr const char* kLossRows = "loss_rows";

// These give what the trials of a section keep.
using ViewsOf = std::vector<StateView> (*)(const ArrayParts&, const Section&);

template <Store::Plane kPlane>
std::vector<StateView> weights_in(const ArrayParts& parts, const Section& section) {
  std::vector<StateView> views;
  views.reserve(section.weights.size());
  for (size_t own = 0; own < section.weights.size(); ++own) {
    views.push_back(
        {.name = section.weights[own].name, .tensor = parts.store->view(kPlane, section.places[own]), .weight = own});
  }
  return views;
}

std::vector<StateView> moments_of(const ArrayParts& parts, const Section& section) {
  std::vector<StateView> views;
  for (size_t own = 0; own < section.weights.size(); ++own) {
    const size_t weight = section.places[own];
    const WeightInfo& info = section.weights[own];
    if (info.phase < 0) continue;
    std::vector<StateView> of_weight = parts.optimizers[info.phase]->state_of(weight);
    if (parts.updater) std::ranges::move(parts.updater->state_of(weight), std::back_inserter(of_weight));
    for (StateView& view : of_weight) {
      view.name += "/" + info.name;
      view.weight = own;
      views.push_back(std::move(view));
    }
  }
  return views;
}

std::vector<StateView> counters_of(const ArrayParts& parts, const Section& section) {
  const Counters& counters = parts.store->counters();
  std::vector<StateView> views = {{"updates", counters.updates.t()}};
  if (parts.sections.size() > 1) {
    views.back().columns = at::tensor(std::vector<int64_t>(section.places.begin(), section.places.end()));
  }
  views.push_back({kSteps, counters.steps.unsqueeze(1)});
  views.push_back({"loss_sum", parts.losses->totals().sums.unsqueeze(1)});
  views.push_back({kLossRows, parts.losses->totals().rows.unsqueeze(1)});
  if (parts.precision == Precision::kFp16) {
    views.push_back({"loss_scale", counters.loss_scales.t()});
    views.push_back({"steps_at_scale", counters.steps_at_scale.t()});
  }
  return views;
}

at::Tensor find(std::span<const NamedTensor> tensors, const std::string& name, at::IntArrayRef sizes) {
  const auto found = std::ranges::find(tensors, name, &NamedTensor::name);
  if (found == tensors.end()) throw std::invalid_argument("the tensor \"" + name + "\" is missing");
  if (found->tensor.sizes() != sizes) {
    throw std::invalid_argument(
        c10::str("the tensor \"", name, "\" has the shape ", found->tensor.sizes(), ", but this model needs ", sizes));
  }
  return found->tensor;
}

// What a trial keeps of a view.
at::IntArrayRef own_sizes(const ArrayParts& parts, const StateView& view, int64_t slot) {
  return view.weight ? parts.own_weights(slot)[*view.weight].sizes : view.tensor.sizes().slice(1);
}

// Calls work(views, slots, places) with those of `all` that are in one section, and their places in `all`.
template <typename Work>
void for_each_section(const ArrayParts& parts, ViewsOf views_of, std::span<const int64_t> all, const Work& work) {
  std::map<const Section*, std::pair<std::vector<int64_t>, std::vector<size_t>>> by_section;
  for (size_t place = 0; place < all.size(); ++place) {
    auto& [slots, places] = by_section[&parts.section_of(all[place])];
    slots.push_back(all[place]);
    places.push_back(place);
  }
  for (const auto& [section, chosen] : by_section) {
    std::vector<StateView> views = views_of(parts, *section);
    std::erase_if(views, [&](const StateView& view) { return std::ranges::none_of(chosen.first, view.is_kept_by); });
    work(views, chosen.first, chosen.second);
  }
}

// Slots that do not keep a view are copied too, since leaving them out would break up a GPU's one copy.
std::vector<std::vector<NamedTensor>> read(const ArrayParts& parts, ViewsOf views_of, std::span<const int64_t> all,
                                           CopyTo where) {
  std::vector<std::vector<NamedTensor>> by_slot(all.size());
  for_each_section(
      parts, views_of, all, [&](const std::vector<StateView>& views, const auto& slots, const auto& places) {
        std::vector<at::Tensor> tensors;
        for (const StateView& view : views) tensors.push_back(view.tensor);
        const auto copies = (where == CopyTo::kHost ? copy_to_host : copy_on_device)(tensors, slots);
        for (size_t which = 0; which < views.size(); ++which) {
          const StateView& view = views[which];
          for (size_t i = 0; i < slots.size(); ++i) {
            if (!view.is_kept_by(slots[i])) continue;
            const at::Tensor copy = corner(copies[which][i], own_sizes(parts, view, slots[i])).contiguous();
            by_slot[places[i]].push_back(
                {view.name, view.columns.defined() ? copy.index_select(0, view.columns) : copy});
          }
        }
      });
  return by_slot;
}

at::Tensor slot_of(const StateView& view, at::IntArrayRef own_sizes, std::span<const NamedTensor> state) {
  const at::IntArrayRef sizes = view.tensor.sizes().slice(1);
  if (!view.columns.defined()) return padded(find(state, view.name, own_sizes), sizes);
  const at::Tensor own = find(state, view.name, view.columns.sizes());
  return at::zeros(sizes, own.dtype()).index_copy(0, view.columns, own);
}

// `source_at(place in all)` gives the tensors of a slot.
template <typename SourceAt>
void write(const ArrayParts& parts, ViewsOf views_of, std::span<const int64_t> all, const SourceAt& source_at) {
  for_each_section(
      parts, views_of, all, [&](const std::vector<StateView>& views, const auto& slots, const auto& places) {
        for (const StateView& view : views) {
          std::vector<at::Tensor> tensors(slots.size());
          for (size_t i = 0; i < slots.size(); ++i) {
            if (view.is_kept_by(slots[i]))
              tensors[i] = slot_of(view, own_sizes(parts, view, slots[i]), source_at(places[i]));
          }
          if (!std::ranges::all_of(tensors, &at::Tensor::defined)) {
            const at::Tensor like = *std::ranges::find_if(tensors, &at::Tensor::defined);
            std::ranges::replace_if(tensors, std::not_fn(&at::Tensor::defined), like.new_zeros(like.sizes()));
          }
          copy_in(view.tensor, slots, tensors);
        }
      });
}

}  // namespace

std::vector<std::vector<NamedTensor>> Array::weights(std::span<const int64_t> slots, CopyTo where) const {
  if (!slots.empty()) parts_->context->domains.check();
  const WeightAverage::InPlace averaged = parts_->final_weights();
  std::vector<std::vector<NamedTensor>> all = read(*parts_, weights_in<Store::kWeights>, slots, where);
  for (size_t i = 0; i < slots.size(); ++i) {
    std::ranges::copy(parts_->executor->save_state(slots[i]), std::back_inserter(all[i]));
  }
  return all;
}

std::vector<TrialState> Array::states(std::span<const int64_t> slots, CopyTo where) const {
  const WeightAverage::InPlace averaged = parts_->final_weights();
  std::vector<std::vector<NamedTensor>> all_weights = weights(slots, where);
  std::vector<std::vector<NamedTensor>> training = read(*parts_, moments_of, slots, where);
  std::vector<std::vector<NamedTensor>> counters = read(*parts_, counters_of, slots, CopyTo::kHost);
  std::vector<TrialState> result;
  for (size_t i = 0; i < slots.size(); ++i) {
    std::ranges::move(counters[i], std::back_inserter(training[i]));
    if (parts_->updater) std::ranges::move(parts_->updater->save_state(slots[i]), std::back_inserter(training[i]));
    result.push_back({std::move(all_weights[i]), std::move(training[i])});
  }
  return result;
}

void Array::set_weights(int64_t slot, std::span<const NamedTensor> weights) {
  const WeightAverage::InPlace averaged = parts_->final_weights();
  write(*parts_, weights_in<Store::kWeights>, {&slot, 1}, [&](size_t /*place*/) { return weights; });
  parts_->executor->load_state(slot, weights);
}

void Array::set_steps(int64_t slot, int64_t steps) {
  parts_->store->counters().steps[slot].fill_(parts_->steps_done[slot] = steps);
}

void Array::set_states(std::span<const int64_t> slots, std::span<const TrialState> states) {
  if (slots.size() != states.size()) throw std::invalid_argument("set_states needs one state for each slot");
  const WeightAverage::InPlace averaged = parts_->final_weights();
  write(*parts_, weights_in<Store::kWeights>, slots, [&](size_t i) { return std::span(states[i].weights); });
  for (const ViewsOf views_of : {moments_of, counters_of}) {
    write(*parts_, views_of, slots, [&](size_t i) { return std::span(states[i].training); });
  }
  for (size_t i = 0; i < slots.size(); ++i) {
    parts_->executor->load_state(slots[i], states[i].weights);
    if (parts_->updater) parts_->updater->load_state(*parts_, slots[i], states[i].training);
    parts_->steps_done[slots[i]] = find(states[i].training, kSteps, {1}).item<int64_t>();
    parts_->rows_given[slots[i]] = find(states[i].training, kLossRows, {1}).item<int64_t>();
  }
}

void Array::keep_as_best(std::span<const int64_t> slots) {
  Store& store = *parts_->store;
  store.make_room_for_best();
  const WeightAverage::InPlace averaged = parts_->final_weights();
  copy_slots(store.buffers_of(Store::kWeights), store.buffers_of(Store::kBest), slots);
  for (const int64_t slot : slots) parts_->best_states[slot] = parts_->executor->save_state(slot);
}

std::vector<std::vector<NamedTensor>> Array::best_weights(std::span<const int64_t> slots, CopyTo where) const {
  std::vector<std::vector<NamedTensor>> all = read(*parts_, weights_in<Store::kBest>, slots, where);
  for (size_t i = 0; i < slots.size(); ++i)
    std::ranges::copy(parts_->best_states[slots[i]], std::back_inserter(all[i]));
  return all;
}

void Array::set_best_weights(std::span<const int64_t> slots, std::span<const std::vector<NamedTensor>> weights) {
  if (slots.empty()) return;
  parts_->store->make_room_for_best();
  write(*parts_, weights_in<Store::kBest>, slots, [&](size_t i) { return std::span(weights[i]); });
  for (size_t i = 0; i < slots.size(); ++i) {
    std::ranges::copy_if(weights[i], std::back_inserter(parts_->best_states[slots[i]] = {}),
                         [](const NamedTensor& one) { return one.name.starts_with(kStatePrefix); });
  }
}

}  // namespace hfta::fused
