#include "tuner/report/predictions_csv.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "tuner/report/leaderboard_csv.h"

namespace hfta::tuner {

std::string predictions_csv(const NewRows& rows, const at::Tensor& predictions) {
  std::string csv = "line";
  for (const TextColumn& kept : rows.kept) {
    csv += ',' + csv_cell(kept.name.empty() ? fmt::format("column_{}", kept.number) : kept.name);
  }
  csv += ",prediction";
  std::vector<std::string> classes;
  for (const std::string& name : rows.columns.target.categories) {
    csv += ',' + csv_cell("probability_" + name);
    classes.push_back(csv_cell(name));
  }
  csv += '\n';

  const auto out = std::back_inserter(csv);
  for (size_t row = 0; row < rows.lines.size(); ++row) {
    const std::span values(predictions.const_data_ptr<double>() + row * predictions.size(1), predictions.size(1));
    fmt::format_to(out, "{}", rows.lines[row]);
    for (const TextColumn& kept : rows.kept) csv += ',' + csv_cell(std::string(kept.cells[row]));
    if (!std::ranges::all_of(values, [](double value) { return std::isfinite(value); })) {
      csv.append(classes.size() + 1, ',');
    } else if (classes.empty()) {
      fmt::format_to(out, ",{}", values[0]);
    } else {
      csv += ',' + classes[std::ranges::max_element(values) - values.begin()];
      for (const double share : values) fmt::format_to(out, ",{}", static_cast<float>(share));  // The model's digits.
    }
    csv += '\n';
  }
  return csv;
}

}  // namespace hfta::tuner
