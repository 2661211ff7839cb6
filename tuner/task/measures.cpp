#include "tuner/task/measures.h"

#include <algorithm>
#include <cmath>

namespace hfta::tuner {

void ClassCounts::add(int64_t truth, int64_t guess, int64_t rows) {
  counts_.at(truth).truths += rows;
  counts_.at(guess).guesses += rows;
  if (truth == guess) counts_[truth].right += rows;
}

double ClassCounts::accuracy() const {
  double right = 0, rows = 0;
  for (const Count& count : counts_) {
    right += static_cast<double>(count.right);
    rows += static_cast<double>(count.truths);
  }
  return right / rows;
}

double ClassCounts::balanced_accuracy() const {
  double sum = 0, classes = 0;
  for (const Count& count : counts_) {
    if (count.truths == 0) continue;
    sum += static_cast<double>(count.right) / static_cast<double>(count.truths);
    ++classes;
  }
  return sum / classes;
}

double ClassCounts::f1() const {
  double sum = 0, classes = 0;
  for (const Count& count : std::span(counts_).subspan(counts_.size() == 2 ? 1 : 0)) {
    if (count.truths + count.guesses == 0) continue;
    sum += 2 * static_cast<double>(count.right) / static_cast<double>(count.truths + count.guesses);
    ++classes;
  }
  return classes > 0 ? sum / classes : 0;
}

void Errors::add(std::span<const double> truth, std::span<const double> guess) {
  sums_.resize(truth.size());
  ++rows_;
  for (size_t i = 0; i < truth.size(); ++i) {
    Sums& sums = sums_[i];
    const double error = guess[i] - truth[i];
    sums.squared += error * error;
    sums.absolute += std::abs(error);
    const double step = truth[i] - sums.mean;  // Welford's update, which loses nothing to a large mean.
    sums.mean += step / static_cast<double>(rows_);
    sums.spread += step * (truth[i] - sums.mean);
  }
}

double Errors::mean_of(double Sums::* sum) const {
  double total = 0;
  for (const Sums& sums : sums_) total += sums.*sum;
  return total / static_cast<double>(rows_ * std::ssize(sums_));
}

double Errors::mean_squared() const { return mean_of(&Sums::squared); }
double Errors::mean_absolute() const { return mean_of(&Sums::absolute); }

double Errors::r2() const {
  double total = 0;
  for (const Sums& sums : sums_) total += sums.spread > 0 ? 1 - sums.squared / sums.spread : sums.squared == 0 ? 1 : 0;
  return total / static_cast<double>(sums_.size());
}

double area_under_roc(std::span<const float> scores, std::span<const int64_t> labels, int64_t positive) {
  std::vector<float> positives, negatives;
  for (size_t row = 0; row < labels.size(); ++row) {
    (labels[row] == positive ? positives : negatives).push_back(scores[row]);
  }
  std::ranges::sort(positives);
  // Only the one class is sorted, so that all the classes together take one sort and a search for each row.
  int64_t half_wins = 0;
  for (const float score : negatives) {
    const auto [tied, above] = std::equal_range(positives.begin(), positives.end(), score);
    half_wins += (positives.end() - tied) + (positives.end() - above);
  }
  return static_cast<double>(half_wins) / static_cast<double>(2 * positives.size() * negatives.size());
}

}  // namespace hfta::tuner
