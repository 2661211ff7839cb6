#include "fused/graph/padding.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/ones.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "fused/core/tensors.h"
#include "fused/graph/fused_graph.h"
#include "fused/graph/passes.h"
#include "fused/graph/schemas.h"

namespace hfta::fused {
namespace {

using Axes = std::vector<int64_t>;
constexpr double kMinusInfinity = -std::numeric_limits<double>::infinity();

class Padder {
 public:
  Padder(Graph& graph, Literals& literals, std::vector<SizeRange> ranges)
      : original_(graph, std::array<const Literals*, 1>{&literals}),
        graph_(graph),
        literals_(literals),
        ranges_(std::move(ranges)) {}

  void run() {
    for (ValueId id = 0; id < std::ssize(graph_.values); ++id) {
      if (varies(id) && c10::multiply_integers(ranges_[id].least) == 0) throw CannotPad("an empty tensor");
      own_sizes_.push_back(std::exchange(graph_.values[id].sizes, ranges_[id].most));
    }
    if (any_varies(graph_.outputs)) throw CannotPad("an output");
    for (size_t i = 0; i < graph_.constants.size(); ++i) {
      const ValueId id = graph_.constants[i];
      if (varies(id)) literals_.constants[i] = padded(literals_.constants[i].cpu(), ranges_[id].most);
    }
    for (Node& node : std::exchange(graph_.nodes, {})) {
      node_ = std::move(node);
      has_gradient_ = graph_.needs_gradient(node_);
      if (any_varies(node_.inputs()) || any_varies(node_.results)) {
        std::visit([&](const auto& op) { rule(op); }, Operator(node_.op));
      } else {
        keep();
      }
    }
    decode_operators(graph_);
  }

 private:
  // A rule replaces `node_`. Its inputs are zero in their padding, and it must leave its results so. The gradients of
  // its results are zero there too, and it must leave those of its inputs so.

  void rule(const op::Cast& /*cast*/) { keep(); }

  void rule(const op::Embedding& /*embedding*/) {
    require(!varies(node_.tensor(op::Embedding::kIndices)));
    keep();
  }

  void rule(const op::Linear& /*linear*/) {
    const bool fills_rows = node_.tensor(op::Linear::kBias) != kNoValue && varies(input(), 0, rank(input()) - 1);
    fills_rows ? keep_and_clear() : keep();
  }

  void rule(const op::MatrixProduct& /*product*/) {
    for (const ValueId id : node_.inputs()) require_no_broadcast(id, /*matrix_axes=*/2);
    keep();
  }

  void rule(const op::Convolution& convolution) {
    require(convolution.groups == 1 && only_channels_vary(input()) && only_channels_vary(result()));
    keep();
  }

  void rule(const op::Pool& pool) {
    for (const ValueId id : {input(), result()})
      require(!varies(id, rank(id) - static_cast<int64_t>(pool.axes), rank(id)));
    keep();
  }

  void rule(const op::BatchNorm& /*norm*/) {
    require(only_channels_vary(input()) && number_at(op::BatchNorm::kEps) > 0);
    keep();
  }

  // With the padding at the mean, the variance comes out too small by the share of the trial's own numbers.
  void rule(const op::LayerNorm& norm) {
    using enum op::LayerNorm::Position;
    const ValueId x = input(), weight = node_.tensor(kWeight);
    const Axes axes = axes_from(rank(x) - norm.axes, rank(x));
    const double eps = number_at(kEps), share = own_share(x, axes);
    require(eps > 0);
    if (!varies(x, axes.front(), rank(x))) return keep_and_clear();
    require(weight != kNoValue || node_.tensor(kBias) == kNoValue);

    const ValueId cleared = filled(x, 0), mean = value_like(x), centred = value_like(x);
    for (const int64_t axis : axes) {
      own_sizes_[mean][axis] = graph_.values[mean].sizes[axis] = ranges_[mean].least[axis] = ranges_[mean].most[axis] =
          1;
    }
    add("aten::mean.dim", {TensorArgument{cleared}, c10::IValue(axes), c10::IValue(true), c10::IValue()}, mean);
    add("aten::sub.Tensor", {TensorArgument{cleared}, TensorArgument{times(mean, 1 / share)}, c10::IValue(1)}, centred);
    node_.arguments[kInput] = TensorArgument{filled(centred, 0)};
    node_.arguments[1] = c10::IValue(Axes(ranges_[x].most.end() - norm.axes, ranges_[x].most.end()));
    node_.arguments[kEps] = number(eps * share);
    if (weight != kNoValue) node_.arguments[kWeight] = TensorArgument{times(weight, std::sqrt(share))};
    const ValueId y = result(), raw = keep_as_new();
    fill(weight == kNoValue ? times(raw, std::sqrt(share)) : raw, 0, y);
  }

  void rule(const op::Softmax& softmax) {
    node_.arguments[0] = TensorArgument{filled(input(), kMinusInfinity, {softmax.axis})};
    keep_and_clear();
  }

  void rule(const op::Reduction& reduction) {
    const ValueId x = input();
    if (std::ranges::none_of(reduction.axes, [&](int64_t axis) { return ranges_[x].varies(axis); })) return keep();
    require(at::isFloatingType(graph_.values[x].dtype));
    node_.arguments[0] =
        TensorArgument{filled(x, reduction.kind == op::Reduction::kMax ? kMinusInfinity : 0, reduction.axes)};
    if (reduction.kind != op::Reduction::kMean) return keep();
    const ValueId y = result();
    add("aten::mul.Scalar", {TensorArgument{keep_as_new()}, number(1 / own_share(x, reduction.axes))}, y);
  }

  void rule(const op::Attention& attention) {
    using enum op::Attention::Position;
    for (const size_t position : {kQuery, kKey, kValue}) {
      const ValueId id = node_.tensor(position);
      require(!ranges_[id].varies(rank(id) - 2));
      require_no_broadcast(id, /*matrix_axes=*/2);
    }
    require(node_.tensor(kMask) == kNoValue || !varies(node_.tensor(kMask)));
    if (const int64_t last = rank(input()) - 1; !attention.has_scale && ranges_[input()].varies(last)) {
      node_.arguments[kQuery] = TensorArgument{times(input(), 1 / std::sqrt(own_share(input(), {last})))};
    }
    // A padded head gives the mean of its values, which is not zero if all heads share those.
    varying_axes(node_.tensor(kValue)).size() == varying_axes(result()).size() ? keep() : keep_and_clear();
  }

  void rule(const op::Activation& activation) {
    using enum op::Activation::Kind;
    const bool moves_zero =
        activation.kind == kSigmoid || activation.kind == kHardSigmoid || activation.kind == kHardTanh;
    moves_zero ? keep_and_clear() : keep();
  }

  void rule(const op::Pointwise& /*pointwise*/) {
    const std::string_view name = base_name(node_.name);
    const bool adds = name == "add" || name == "sub" || name == "masked_fill";
    if (!adds && name != "mul" && name != "neg" && node_.name != "aten::div.Scalar") return keep_on_ones();
    const std::vector<ValueId> inputs = node_.inputs();
    for (const ValueId id : inputs) require_no_broadcast(id);
    const auto has_all_padding = [&](ValueId id) { return varying_axes(id).size() == varying_axes(result()).size(); };
    const bool adds_zeros = name != "masked_fill" && inputs.size() == 2 && std::ranges::all_of(inputs, has_all_padding);
    adds && !adds_zeros ? keep_and_clear() : keep();
  }

  void rule(const op::Opaque& /*opaque*/) {
    if (node_.name == "aten::addmm") {
      require_no_broadcast(input());
      return keep_and_clear();
    }
    require(node_.name.starts_with("aten::") && operator_named(node_.name).hasTag(at::Tag::pointwise) &&
            node_.random_site < 0 && node_.results.size() == 1);
    keep_on_ones();
  }

  // For a pointwise node. Ones in the padding give roots, logarithms and quotients finite slopes.
  void keep_on_ones() {
    const std::vector<ValueId> inputs = node_.inputs();
    for (const ValueId id : std::set(inputs.begin(), inputs.end())) {
      require_no_broadcast(id);
      node_.replace(id, filled(id, 1));
    }
    keep_and_clear();
  }

  // An element's draw depends on its index in the trial's own shape. So the factors are drawn flat, and gathered.
  void rule(const op::Dropout& /*dropout*/) {
    const ValueId x = input(), y = result();
    const ValueId ones = constant(at::ones({graph_.values[x].count()}, graph_.values[x].dtype));
    const ValueId drawn = value_like(ones), factors = value_like(x);
    graph_.values[factors].needs_gradient = false;
    node_.arguments[op::Dropout::kInput] = TensorArgument{ones};
    node_.results = {drawn};
    keep();
    gather(drawn, numbered(own_sizes_[x]), factors);
    add("aten::mul.Tensor", {TensorArgument{x}, TensorArgument{factors}}, y);
  }

  void rule(const op::Reshape& /*reshape*/) {
    static const std::set<std::string_view> keep_sizes = {"alias", "clone", "detach", "contiguous", "dropout"};
    if (keep_sizes.contains(base_name(node_.name))) return keep();
    merged_axes(input()) == merged_axes(result()) ? reshape(input(), result()) : gather_results();
  }

  void rule(const op::Rearrange& /*rearrange*/) {
    static const std::set<std::string_view> move_axes = {"t",  "transpose", "permute",  "movedim",
                                                         "mT", "numpy_T",   "swapaxes", "stack"};
    const std::string_view name = base_name(node_.name);
    if (name == "expand") {
      require_no_broadcast(input());
      node_.arguments[1] = c10::IValue(ranges_[result()].most);
      return varying_axes(input()).size() == varying_axes(result()).size() ? keep() : keep_and_clear();
    }
    require(!name.starts_with("repeat") && name != "tile" && name != "unfold" &&
            name != "broadcast_to");  // A GPU would add the gradients of a gather's repeats in any order.
    if (move_axes.contains(name)) return keep();
    const std::optional<int> position = operator_named(node_.name).schema().argumentIndexWithName("dim");
    if (!position) return gather_results();
    const std::vector<ValueId> inputs = node_.inputs();
    const int64_t axis =
        c10::maybe_wrap_dim(std::get<c10::IValue>(node_.arguments[*position]).toInt(), rank(inputs[0]));
    const auto varies_there = [&](ValueId id) { return rank(id) == rank(inputs[0]) && ranges_[id].varies(axis); };
    std::ranges::any_of(inputs, varies_there) || std::ranges::any_of(node_.results, varies_there) ? gather_results()
                                                                                                  : keep();
  }

  template <typename Op>
  void rule(const Op& /*other*/) {
    require(false);
  }

  // For a node that picks and arranges elements in any way.
  void gather_results() {
    ListArgument parts;
    std::map<ValueId, at::Tensor> indices;
    int64_t count = 0;
    bool needs_gradient = false;
    for (const ValueId id : node_.inputs()) {
      if (!indices.try_emplace(id, corner(numbered(ranges_[id].most, count), own_sizes_[id])).second) continue;
      parts.ids.push_back(flat_like(id, graph_.values[id].count()));
      reshape(id, parts.ids.back());
      count += graph_.values[id].count();
      needs_gradient |= graph_.values[parts.ids.back()].needs_gradient;
    }
    ValueId all = parts.ids[0];
    if (parts.ids.size() > 1) {
      all = flat_like(result(), count);
      graph_.values[all].needs_gradient = needs_gradient;
      add("aten::cat", {parts, c10::IValue(0)}, all);
    }
    const std::vector<at::Tensor> picked = rearranged(original_, node_, [&](ValueId id) { return indices.at(id); });
    for (size_t i = 0; i < picked.size(); ++i) {
      const ValueId y = node_.results[i], raw = varies(y) ? value_like(y) : y;
      gather(all, picked[i], raw);
      if (raw != y) fill(raw, 0, y);
    }
  }

  // The padding of `to` gets the first element of `from`, which is flat.
  void gather(ValueId from, const at::Tensor& indices, ValueId to) {
    const ValueId flat = flat_like(to, graph_.values[to].count());
    const ValueId all_indices = constant(padded(indices.to(at::kLong), ranges_[to].most).flatten());
    add("aten::gather", {TensorArgument{from}, c10::IValue(0), TensorArgument{all_indices}, c10::IValue(false)}, flat);
    reshape(flat, to);
  }

  // The own and the padded sizes, with each axis that has no padding merged into the one before it. Two values with the
  // same have their padding in the same places.
  [[nodiscard]] std::vector<std::pair<int64_t, int64_t>> merged_axes(ValueId id) const {
    std::vector<std::pair<int64_t, int64_t>> axes = {{1, 1}};
    for (int64_t axis = 0; axis < rank(id); ++axis) {
      if (ranges_[id].varies(axis)) axes.emplace_back(1, 1);
      axes.back().first *= own_sizes_[id][axis];
      axes.back().second *= ranges_[id].most[axis];
    }
    return axes;
  }

  void require(bool has_rule) const {
    if (!has_rule) throw CannotPad(c10::str("`", base_name(node_.name), "`"));
  }
  // An axis that varies may be 1 in some trial, which would broadcast it where its padded form cannot be. And
  // attention lets query heads share key heads in groups, which padding would shift.
  void require_no_broadcast(ValueId id, int64_t matrix_axes = 0) const {
    for (int64_t back = 1 + matrix_axes; back <= rank(id); ++back) {
      if (!ranges_[id].varies(rank(id) - back)) {
        require(own_sizes_[id].end()[-back] == 1 ||
                !varies(result(), rank(result()) - back, rank(result()) - back + 1));
        continue;
      }
      require(back <= rank(result()) && own_sizes_[id].end()[-back] == own_sizes_[result()].end()[-back]);
    }
  }

  void keep() { graph_.nodes.push_back(node_); }
  // Gives the new value that takes the place of its result.
  ValueId keep_as_new() {
    node_.results[0] = value_like(result());
    keep();
    return result();
  }
  void keep_and_clear() {
    const ValueId y = result();
    fill(keep_as_new(), 0, y);
  }

  void add(const char* name, std::vector<Argument> arguments, ValueId result) {
    graph_.nodes.push_back(
        {.name = name, .arguments = std::move(arguments), .results = {result}, .grad_mode = node_.grad_mode});
  }
  void reshape(ValueId from, ValueId to) {
    add("aten::reshape", {TensorArgument{from}, c10::IValue(ranges_[to].most)}, to);
  }
  ValueId times(ValueId id, double factor) {
    const ValueId product = value_like(id);
    add("aten::mul.Scalar", {TensorArgument{id}, number(factor)}, product);
    return product;
  }
  // Sets the padding of `axes`, or of all if that is empty. No gradient passes there.
  void fill(ValueId from, double value, ValueId to, const Axes& axes = {}) {
    Axes own(rank(from), 1), most = own;
    for (const int64_t axis : varying_axes(from)) {
      if (!axes.empty() && std::ranges::count(axes, axis) == 0) continue;
      own[axis] = own_sizes_[from][axis];
      most[axis] = ranges_[from].most[axis];
    }
    const ValueId mask = constant(padded(at::ones(own, at::kBool), most).logical_not());
    add("aten::masked_fill.Scalar", {TensorArgument{from}, TensorArgument{mask}, c10::IValue(value)}, to);
  }
  ValueId filled(ValueId id, double value, const Axes& axes = {}) {
    if (!varies(id)) return id;
    const ValueId to = value_like(id);
    fill(id, value, to, axes);
    return to;
  }

  ValueId add_value(Value value, SizeRange range, Axes own_sizes) {
    graph_.values.push_back(std::move(value));
    ranges_.push_back(std::move(range));
    own_sizes_.push_back(std::move(own_sizes));
    return static_cast<ValueId>(graph_.values.size() - 1);
  }
  ValueId value_like(ValueId id) {
    const Value& like = graph_.values[id];
    return add_value({like.sizes, like.dtype, like.needs_gradient && has_gradient_}, ranges_[id], own_sizes_[id]);
  }
  ValueId flat_like(ValueId id, int64_t count) {
    const Value& like = graph_.values[id];
    return add_value({{count}, like.dtype, like.needs_gradient && has_gradient_}, {{count}, {count}}, {count});
  }
  ValueId constant(const at::Tensor& tensor) {
    const Axes sizes = tensor.sizes().vec();
    literals_.constants.push_back(tensor);
    return graph_.constants.emplace_back(add_value({sizes, tensor.scalar_type()}, {sizes, sizes}, sizes));
  }
  Argument number(double value) {
    literals_.numbers.push_back(value);
    return NumberArgument{literals_.numbers.size() - 1};
  }

  [[nodiscard]] double number_at(size_t position) const { return original_.numbers(node_.arguments[position])[0]; }
  [[nodiscard]] ValueId input() const { return node_.tensor(0); }
  [[nodiscard]] ValueId result() const { return node_.results[0]; }
  [[nodiscard]] int64_t rank(ValueId id) const { return std::ssize(ranges_[id].most); }
  [[nodiscard]] bool varies(ValueId id) const { return id != kNoValue && ranges_[id].varies(); }
  [[nodiscard]] bool varies(ValueId id, int64_t first_axis, int64_t end_axis) const {
    return std::ranges::any_of(varying_axes(id), [&](int64_t axis) { return axis >= first_axis && axis < end_axis; });
  }
  [[nodiscard]] bool any_varies(const std::vector<ValueId>& ids) const {
    return std::ranges::any_of(ids, [&](ValueId id) { return varies(id); });
  }
  [[nodiscard]] bool only_channels_vary(ValueId id) const { return !varies(id, 0, 1) && !varies(id, 2, rank(id)); }
  [[nodiscard]] static Axes axes_from(int64_t first, int64_t end) {
    Axes axes(end - first);
    std::iota(axes.begin(), axes.end(), first);
    return axes;
  }
  [[nodiscard]] Axes varying_axes(ValueId id) const {
    Axes axes = axes_from(0, rank(id));
    std::erase_if(axes, [&](int64_t axis) { return !ranges_[id].varies(axis); });
    return axes;
  }
  // Of the elements along these axes, that which are the trial's own.
  [[nodiscard]] double own_share(ValueId id, const Axes& axes) const {
    double share = 1;
    for (const int64_t axis : axes)
      share *= static_cast<double>(own_sizes_[id][axis]) / static_cast<double>(ranges_[id].most[axis]);
    return share;
  }

  const FusedGraph original_;
  Graph& graph_;
  Literals& literals_;
  std::vector<SizeRange> ranges_;  // These two are by value.
  std::vector<Axes> own_sizes_;
  Node node_;
  bool has_gradient_ = false;  // Whether any of its results does.
};

}  // namespace

Graph without_sizes(Graph graph) {
  std::map<ValueId, Axes> filters;  // Their taps cannot be padded.
  for (Node& node : graph.nodes) {
    if (node.as<op::Convolution>()) {
      const ValueId id = node.tensor(op::Convolution::kWeight);
      filters[id] = graph.values[id].sizes;
    }
    if (node.as<op::LayerNorm>()) node.arguments[1] = c10::IValue();
    if (!node.as<op::Reshape>() && !node.as<op::Rearrange>()) continue;
    std::ranges::replace_if(
        node.arguments, [](const Argument& one) { return std::holds_alternative<c10::IValue>(one); }, c10::IValue());
  }
  for (Value& value : graph.values) std::ranges::fill(value.sizes, 0);
  for (const auto& [id, sizes] : filters) std::copy(sizes.begin() + 2, sizes.end(), graph.values[id].sizes.begin() + 2);
  return graph;
}

void widen(std::vector<SizeRange>& ranges, const Graph& graph) {
  for (size_t id = 0; id < graph.values.size(); ++id) {
    const Axes& sizes = graph.values[id].sizes;
    if (id == ranges.size()) ranges.push_back({sizes, sizes});
    std::ranges::transform(ranges[id].least, sizes, ranges[id].least.begin(), std::ranges::min);
    std::ranges::transform(ranges[id].most, sizes, ranges[id].most.begin(), std::ranges::max);
  }
}

void pad(Graph& graph, Literals& literals, const std::vector<SizeRange>& ranges) {
  Padder(graph, literals, ranges).run();
}

}  // namespace hfta::fused
