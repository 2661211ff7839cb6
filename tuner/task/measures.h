#pragma once

#include <cstdint>
#include <span>
#include <vector>

// Metrics of a whole set of rows, as scikit-learn defines them.
namespace hfta::tuner {

// How often each class was the truth, the guess, and both.
class ClassCounts {
 public:
  explicit ClassCounts(int64_t classes) : counts_(classes) {}

  void add(int64_t truth, int64_t guess, int64_t rows = 1);

  [[nodiscard]] double accuracy() const;
  // The mean recall of the classes that have rows.
  [[nodiscard]] double balanced_accuracy() const;
  // Of two classes, the second one's. Of more, the mean over those that have rows or were guessed.
  [[nodiscard]] double f1() const;

 private:
  struct Count {
    int64_t truths = 0;
    int64_t guesses = 0;
    int64_t right = 0;
  };

  std::vector<Count> counts_;
};

// The errors of a prediction of one or more amounts in each row. Each metric is the mean over the amounts.
class Errors {
 public:
  void add(std::span<const double> truth, std::span<const double> guess);

  [[nodiscard]] double mean_squared() const;
  [[nodiscard]] double mean_absolute() const;
  // An amount that never varies gives 1 if it is guessed exactly, and otherwise 0.
  [[nodiscard]] double r2() const;

 private:
  struct Sums {
    double squared = 0;
    double absolute = 0;
    double mean = 0;    // Of the truth.
    double spread = 0;  // Its squared distances from that.
  };

  [[nodiscard]] double mean_of(double Sums::* sum) const;

  int64_t rows_ = 0;
  std::vector<Sums> sums_;
};

// The chance that a row of class `positive` scores above a row of another, with a tie counting half. There is one
// score per label, and none is NaN. The result is NaN unless there are rows of both kinds.
[[nodiscard]] double area_under_roc(std::span<const float> scores, std::span<const int64_t> labels, int64_t positive);

}  // namespace hfta::tuner
