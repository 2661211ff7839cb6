#include "tuner/report/analysis.h"

#include <algorithm>
#include <cstddef>
#include <map>
#include <numeric>
#include <utility>

#include "search/random.h"

namespace hfta::tuner {
namespace {

// features[f][row]. None is NaN.
using Features = std::vector<std::vector<double>>;

// A least-squares decision tree, grown until a leaf would have fewer than two rows.
class RegressionTree {
 public:
  // Learns `targets` from the given rows, of which there is at least one.
  RegressionTree(const Features& features, std::span<const double> targets, std::span<const size_t> rows);

  [[nodiscard]] double predict(const Features& features, size_t row) const;

 private:
  struct Node {
    double mean = 0;
    size_t feature = 0;
    double threshold = 0;
    size_t below = 0;  // The node for values up to the threshold, or 0 in a leaf.
    size_t above = 0;
  };

  size_t grow(const Features& features, std::span<const double> targets, std::span<size_t> rows);

  std::vector<Node> nodes_;
};

constexpr size_t kFewestInLeaf = 2;
constexpr double kLeastGain = 1e-12;  // Less is rounding.

struct Cut {
  double gain = kLeastGain;  // The fall in squared error.
  double threshold = 0;
};

Cut best_cut(std::span<const double> feature, std::span<const double> targets, std::span<const size_t> rows,
             double mean) {
  std::vector<std::pair<double, double>> points;
  points.reserve(rows.size());
  for (const size_t row : rows) points.emplace_back(feature[row], targets[row] - mean);
  std::ranges::sort(points);
  Cut best;
  double sum = 0;
  for (size_t below = 1; below + kFewestInLeaf <= points.size(); ++below) {
    sum += points[below - 1].second;
    if (below < kFewestInLeaf || points[below - 1].first == points[below].first) continue;
    const double gain = sum * sum / static_cast<double>(below) + sum * sum / static_cast<double>(points.size() - below);
    if (gain > best.gain) best = {gain, points[below - 1].first};
  }
  return best;
}

RegressionTree::RegressionTree(const Features& features, std::span<const double> targets,
                               std::span<const size_t> rows) {
  std::vector<size_t> order(rows.begin(), rows.end());
  grow(features, targets, order);
}

size_t RegressionTree::grow(const Features& features, std::span<const double> targets, std::span<size_t> rows) {
  Node node;
  for (const size_t row : rows) node.mean += targets[row] / static_cast<double>(rows.size());
  double gain = kLeastGain;
  for (size_t feature = 0; feature < features.size(); ++feature) {
    const Cut cut = best_cut(features[feature], targets, rows, node.mean);
    if (cut.gain <= gain) continue;
    gain = cut.gain;
    node.feature = feature;
    node.threshold = cut.threshold;
  }
  const size_t index = nodes_.size();
  nodes_.emplace_back();
  if (gain > kLeastGain) {
    const auto is_below = [&](size_t row) { return features[node.feature][row] <= node.threshold; };
    const size_t count = std::partition(rows.begin(), rows.end(), is_below) - rows.begin();
    node.below = grow(features, targets, rows.first(count));
    node.above = grow(features, targets, rows.subspan(count));
  }
  nodes_[index] = node;
  return index;
}

double RegressionTree::predict(const Features& features, size_t row) const {
  const Node* node = &nodes_.front();
  while (node->below != 0) node = &nodes_[features[node->feature][row] <= node->threshold ? node->below : node->above];
  return node->mean;
}

constexpr size_t kFewestTrials = 10;
constexpr int kTrees = 64;
constexpr size_t kMostRowsPerTree = 1000;  // To learn from, and as many to be tested on. It bounds the time.

size_t draw_index(size_t count, search::Random& random) {
  return static_cast<size_t>(random.uniform() * static_cast<double>(count));
}

// The trials that count, and a place from 0 to 1 for each trial. Those with equal scores share their mean place.
struct Places {
  std::vector<size_t> rows;
  std::vector<double> of_trial;
};

bool are_tied(const search::Trial& a, const search::Trial& b) {
  if (!search::has_result(a) || !search::has_result(b)) return search::has_result(a) == search::has_result(b);
  return a.state == b.state && a.scores.back().value == b.scores.back().value;
}

Places find_places(std::span<const search::Trial> trials, search::Goal goal, std::span<const size_t> brackets) {
  std::map<size_t, std::vector<size_t>> by_bracket;
  for (const size_t row : search::rank(trials, goal)) {
    if (search::is_live(trials[row].state) || trials[row].state == search::State::kFail) continue;
    by_bracket[brackets.empty() ? 0 : brackets[row]].push_back(row);
  }
  Places places{.of_trial = std::vector<double>(trials.size())};
  for (const auto& [bracket, rows] : by_bracket) {
    for (size_t first = 0, end = 0; first < rows.size(); first = end) {
      while (end < rows.size() && are_tied(trials[rows[first]], trials[rows[end]])) ++end;
      const double place = static_cast<double>(first + end) / static_cast<double>(2 * rows.size());
      for (size_t i = first; i < end; ++i) places.of_trial[rows[i]] = place;
    }
    places.rows.insert(places.rows.end(), rows.begin(), rows.end());
  }
  return places;
}

// A number for each trial, in an order that a tree can split. Text is ordered by its mean place in `training`.
// A trial in which the parameter is inactive gets another's value: a mark of its own would let `momentum` take the
// credit that is due to `optimizer`.
std::vector<double> feature_of(const Dimension& dimension, const Places& places, std::span<const size_t> training,
                               search::Random& random) {
  std::vector<double> codes(dimension.values.size());
  if (dimension.is_numeric) {
    std::iota(codes.begin(), codes.end(), 0.0);
  } else {
    std::vector<double> counts(codes.size());
    for (const size_t row : training) {
      if (const std::optional<size_t> i = dimension.indices[row]) {
        codes[*i] += (places.of_trial[row] - codes[*i]) / ++counts[*i];
      }
    }
  }
  std::vector<double> feature;
  for (const std::optional<size_t> index : dimension.indices) {
    feature.push_back(codes[index ? *index : draw_index(codes.size(), random)]);
  }
  return feature;
}

void shuffle_rows(std::vector<size_t>& rows, search::Random& random) {
  for (size_t count = rows.size(); count > 1; --count) std::swap(rows[count - 1], rows[draw_index(count, random)]);
}

// How much the tree's squared error on `unseen` grows when each of them takes one feature from the next.
double harm_of_shuffling(const RegressionTree& tree, Features& features, size_t feature, const Places& places,
                         std::span<const size_t> unseen) {
  double harm = 0;
  for (size_t i = 0; i < unseen.size(); ++i) {
    const size_t row = unseen[i];
    const double error = tree.predict(features, row) - places.of_trial[row];
    const double own = std::exchange(features[feature][row], features[feature][unseen[(i + 1) % unseen.size()]]);
    const double shuffled_error = tree.predict(features, row) - places.of_trial[row];
    features[feature][row] = own;
    harm += shuffled_error * shuffled_error - error * error;
  }
  return harm;
}

// `predictions` has, for each trial, what the trees that did not see it said.
double explained_share(const Places& places, const std::vector<std::vector<double>>& predictions) {
  double error = 0;
  double spread = 0;
  for (const size_t row : places.rows) {
    const std::vector<double>& said = predictions[row];
    if (said.empty()) continue;
    const double miss = std::reduce(said.begin(), said.end()) / static_cast<double>(said.size()) - places.of_trial[row];
    error += miss * miss;
    spread += (places.of_trial[row] - 0.5) * (places.of_trial[row] - 0.5);
  }
  return error < spread ? 1 - error / spread : 0;
}

}  // namespace

std::optional<Importance> estimate_importance(std::span<const search::Trial> trials, search::Goal goal,
                                              std::span<const Dimension> dimensions, std::span<const size_t> brackets) {
  const Places places = find_places(trials, goal, brackets);
  std::vector<size_t> rows = places.rows;
  const auto is_in_the_middle = [&](size_t row) { return places.of_trial[row] == 0.5; };
  if (rows.size() < kFewestTrials || std::ranges::all_of(rows, is_in_the_middle)) return std::nullopt;

  const size_t seen = std::min(rows.size() * 2 / 3, kMostRowsPerTree);
  const std::span<const size_t> training(rows.data(), seen);
  const std::span<const size_t> unseen(rows.data() + seen, std::min(rows.size() - seen, kMostRowsPerTree));
  std::vector<double> harms(dimensions.size());
  std::vector<std::vector<double>> predictions(trials.size());
  search::Random random(0);
  for (int i = 0; i < kTrees; ++i) {
    shuffle_rows(rows, random);
    Features features;
    for (const Dimension& dimension : dimensions) features.push_back(feature_of(dimension, places, training, random));
    const RegressionTree tree(features, places.of_trial, training);
    for (const size_t row : unseen) predictions[row].push_back(tree.predict(features, row));
    for (size_t f = 0; f < features.size(); ++f) harms[f] += harm_of_shuffling(tree, features, f, places, unseen);
  }

  for (double& harm : harms) harm = std::max(harm, 0.0);
  const double total = std::reduce(harms.begin(), harms.end());
  for (double& harm : harms) harm = total > 0 ? harm / total : 0;
  return Importance{.shares = harms, .explained = explained_share(places, predictions)};
}

}  // namespace hfta::tuner
