#include "tuner/data/tensor_source.h"

#include <ATen/ops/arange.h>
#include <fmt/ranges.h>

#include <ATen/ops/cat.h>
#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>

#include "tuner/base/error.h"
#include "tuner/base/numbers.h"
#include "tuner/sweep/words.h"

namespace hfta::tuner {
namespace {

using TensorParts = std::map<Origin, Batch>;

uint64_t hash_tensor(uint64_t hash, const at::Tensor& tensor) {
  hash = search::derive(hash, c10::str(tensor.scalar_type(), tensor.sizes()));
  const auto* bytes = static_cast<const char*>(tensor.const_data_ptr());
  for (size_t at = 0; at < tensor.nbytes(); at += sizeof(uint64_t)) {
    uint64_t word = 0;
    std::memcpy(&word, bytes + at, std::min(sizeof word, tensor.nbytes() - at));
    hash = search::derive(hash, word);
  }
  return hash;
}

TaskShape shape_of_tensors(const TensorParts& parts, const DataSettings& settings) {
  const Batch& main = parts.at(Origin::kMain);
  const bool is_whole = at::isIntegralType(main.back().scalar_type(), /*includeBool=*/true);
  TaskShape shape{.kind = settings.task.value_or(is_whole ? TaskKind::kClassification : TaskKind::kRegression),
                  .row = main.front().sizes().slice(1).vec(),
                  .outputs = main.back()[0].numel()};
  if (shape.kind == TaskKind::kRegression) return shape;
  const auto has_whole_values = [](const auto& part) { return part.second.back().round().equal(part.second.back()); };
  if (!is_whole && !std::ranges::all_of(parts, has_whole_values))
    throw InputError(settings.at() + "classes must be whole numbers.\nConvert the targets with .long().");
  shape.outputs = 1;
  for (const auto& [origin, part] : parts)
    shape.outputs = std::max(shape.outputs, part.back().max().item<int64_t>() + 1);
  return shape;
}

Split split_tensors(const TensorParts& parts, TaskKind task, DataSettings settings) {
  RowCounts counts;
  for (const auto& [origin, part] : parts) counts[origin] = part.front().size(0);
  if (counts.contains(Origin::kValidation) && settings.folds > 1) {
    throw InputError(settings.at() + "there are both folds and a validation set.\nKeep one of the two.");
  }
  if (counts.contains(Origin::kTest) && settings.test > 0) {
    throw InputError(settings.at() + "there are both a test share and a test set.\nKeep one of the two.");
  }
  settings.path = "the data";
  const at::Tensor& targets = parts.at(Origin::kMain).back();
  if (task != TaskKind::kClassification || targets.numel() != targets.size(0)) return {counts, {}, settings};
  const at::Tensor classes = targets.to(at::kDouble);
  return {counts, std::span(classes.const_data_ptr<double>(), classes.numel()), settings};
}

// The targets of `rows` are indices, as `rows_of_tensors` makes them.
Rows reread_for_training(Rows rows, const Rereader& reread) {
  rows.prepare = [as_stored = rows.prepare, reread](const at::Tensor& chosen, const at::Tensor& indices,
                                                    const Draws& draws) {
    if (!draws.for_training) return as_stored(chosen, indices, draws);
    const at::Tensor on_host = indices.cpu().contiguous();
    const std::vector wanted(on_host.const_data_ptr<int64_t>(), on_host.const_data_ptr<int64_t>() + on_host.numel());
    std::vector<uint64_t> keys(wanted.size());
    for (int64_t row = 0; row < std::ssize(keys); ++row) keys[row] = draws.key(row);
    Batch batch = reread(wanted, keys, draws.pass_key);
    for (at::Tensor& tensor : batch) tensor = tensor.detach().to(chosen.device()).contiguous();
    return batch;
  };
  return rows;
}

Fold fold_of_tensors(const TensorParts& parts, const FoldRows& chosen, c10::Device device) {
  const Rows main = rows_of_tensors(parts.at(Origin::kMain), device);
  const auto part = [&](Origin origin, const std::vector<int64_t>& indices) {
    return parts.contains(origin) ? rows_of_tensors(parts.at(origin), device) : main.subset(indices);
  };
  return {.train = main.subset(chosen.train),
          .validation = part(Origin::kValidation, chosen.validation),
          .test = part(Origin::kTest, chosen.test)};
}

// With one fold, which trains on all the parts.
LoadedData joined(const TensorParts& parts, const TaskShape& shape, const Rereader& reread) {
  Batch all;
  for (size_t i = 0; i < parts.begin()->second.size(); ++i) {
    std::vector<at::Tensor> column;
    for (const auto& [origin, part] : parts) column.push_back(part[i]);
    all.push_back(at::cat(column));
  }
  return {.shape = shape, .fold = [all, reread](int64_t /*index*/, c10::Device device) {
            const Rows rows = rows_of_tensors(all, device);
            return Fold{.train = reread ? reread_for_training(rows, reread) : rows,
                        .validation = rows.subset({}),
                        .test = rows.subset({})};
          }};
}

}  // namespace

// Rows holds only two tensors. So `features` is the largest tensor, which decides the size of a block of batches, and
// `targets` holds row indices, with which `prepare` gathers the other tensors.
Rows rows_of_tensors(Batch tensors, c10::Device device) {
  for (at::Tensor& tensor : tensors) tensor = tensor.to(device);
  const auto largest = std::ranges::max_element(tensors, {}, &at::Tensor::numel);
  const auto prepare = [tensors, place = largest - tensors.begin()](const at::Tensor& chosen, const at::Tensor& indices,
                                                                    const Draws& /*draws*/) {
    Batch batch;
    for (const at::Tensor& all : tensors) {
      batch.push_back(std::ssize(batch) == place ? chosen
                                                 : all.index_select(0, indices.to(all.device())).to(chosen.device()));
    }
    return batch;
  };
  return {.features = *largest,
          .targets = at::arange(largest->size(0), largest->options().dtype(at::kLong)),
          .prepare = prepare};
}

Dataset dataset_of(const std::map<Origin, Batch>& given, const DataSettings& settings, const Rereader& reread,
                   const std::map<Origin, LoaderOf>& loaders, const search::Params& first_arguments) {
  if (!settings.key_for_tables.empty()) {
    throw InputError(fmt::format("{}`{}` is for a table, but the data is in memory.\nRemove it, or give a data.path.",
                                 settings.at(), settings.key_for_tables));
  }
  TensorParts parts = given;
  uint64_t hash = 0;
  int64_t bytes = 0;
  for (auto& [origin, part] : parts) {
    for (at::Tensor& tensor : part) {
      tensor = tensor.detach().cpu().contiguous();
      hash = hash_tensor(search::derive(hash, static_cast<uint64_t>(origin)), tensor);
      bytes += static_cast<int64_t>(tensor.nbytes());
    }
  }
  for (const auto& [origin, load] : loaders) {
    const std::shared_ptr<const Loader> loader = load(first_arguments);
    parts[origin] = loader->sample;
    hash = search::derive(search::derive(hash, static_cast<uint64_t>(origin)), loader->fingerprint);
  }
  if (loaders.contains(Origin::kMain) && (!parts.contains(Origin::kValidation) || settings.test > 0)) {
    throw InputError(settings.at() +
                     "a DataLoader cannot be split, since it makes its own batches.\nPass `validation` "
                     "and any `test` too, or pass its dataset.");
  }
  const TaskShape shape = shape_of_tensors(parts, settings);
  const Split split = split_tensors(parts, shape.kind, settings);
  const nlohmann::ordered_json preprocessing = {{"task", word_for(shape.kind, kTaskWords)},
                                                {"target", nlohmann::ordered_json::object()},
                                                {"input", {{"shape", shape.row}}}};
  const auto fold = [parts, split, reread, loaders, json = preprocessing.dump()](int64_t index, c10::Device device) {
    Fold made = fold_of_tensors(parts, split.rows(index), device);
    made.preprocessing = json;
    if (reread) made.train = reread_for_training(std::move(made.train), reread);
    for (const auto& [origin, load] : loaders) {
      (origin == Origin::kMain ? made.train : origin == Origin::kValidation ? made.validation : made.test).load = load;
    }
    return made;
  };
  std::string description =
      fmt::format("Data: {} in memory; {}.", counted(std::ssize(parts.begin()->second), "tensor"), split.describe());
  if (!loaders.empty()) {
    std::vector<std::string> sizes;
    for (const auto& [origin, part] : parts) {
      const char* use = origin == Origin::kMain ? "train" : origin == Origin::kValidation ? "validate" : "test";
      sizes.push_back(loaders.contains(origin)
                          ? fmt::format("{} with a loader, in {}", use,
                                        counted(loaders.at(origin)(first_arguments)->steps_per_epoch, "step"))
                          : fmt::format("{} on {}", use, counted(part.front().size(0), "row")));
    }
    description = fmt::format("Data: {}.", fmt::join(sizes, "; "));
  }
  std::function<LoadedData()> unsplit;
  if (loaders.empty() && (!reread || parts.size() == 1)) unsplit = std::bind_front(joined, parts, shape, reread);
  return Dataset(std::make_shared<const LoadedData>(LoadedData{.shape = shape,
                                                               .folds = split.folds(),
                                                               .has_test = !split.rows(0).test.empty(),
                                                               .bytes = bytes * split.folds(),
                                                               .folds_share_host_memory = true,
                                                               .description = description,
                                                               .fingerprint = fmt::format("{:016x}", hash),
                                                               .fold = fold,
                                                               .unsplit = unsplit}));
}

}  // namespace hfta::tuner
