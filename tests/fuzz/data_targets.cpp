#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>
#include <span>

#include "tests/fuzz/targets.h"
#include "tuner/base/error.h"
#include "tuner/base/safetensors.h"
#include "tuner/base/text.h"
#include "tuner/data/dataset.h"
#include "tuner/data/image/arrays.h"
#include "tuner/data/image/image.h"
#include "tuner/data/table/dates.h"
#include "tuner/data/table/new_rows.h"
#include "tuner/data/table/preprocessing.h"
#include "tuner/sweep/read_settings.h"
#include "tuner/sweep/yaml/yaml.h"

namespace hfta::fuzz {
namespace {

using namespace tuner;

bool is_finite(const at::Tensor& tensor) {
  const at::Tensor plain = tensor.to(at::kFloat).contiguous();
  return std::ranges::all_of(std::span(plain.const_data_ptr<float>(), plain.numel()),
                             [](float value) { return std::isfinite(value); });
}

// Data that was accepted must give a model finite numbers, in the shape that it promised.
void use_data(const DataSettings& settings) {
  const Dataset dataset(settings);
  const Fold fold = dataset.fold(dataset.folds() - 1);
  require(nlohmann::json::accept(fold.preprocessing), "preprocessing is JSON");
  require(fold.train.size() > 0 && fold.validation.size() > 0, "there are rows to train and to validate on");
  for (const Rows* rows : {&fold.train, &fold.validation}) {
    const auto first = [&](const at::Tensor& all) { return all.narrow(0, rows->index_of(0), 1); };
    const Batch batch = rows->prepare ? rows->prepare(first(rows->features), first(rows->targets), {})
                                      : Batch{rows->features, rows->targets};
    require(batch[0].sizes().slice(1) == dataset.shape().row, "a row has the data's shape");
    require(is_finite(batch[0]) && is_finite(batch[1]), "inputs and targets are finite");
  }
}

// A copy reads every element, so that AddressSanitizer sees one that lies outside the file.
void touch(const at::Tensor& tensor) { (void)tensor.clone(); }

DataSettings saved_table(const std::string& bytes) {
  const size_t start = bytes.starts_with('{') ? std::min(bytes.find('\n'), bytes.size()) : 0;
  Node keys = parse_yaml(decode_text(bytes.substr(0, start), "keys"), [](int) { return "keys"; });
  keys.set("path", {.kind = Node::Kind::kScalar, .text = scratch_file("t.csv", bytes.substr(start))});
  Remarks remarks;
  DataSettings settings = read_data(keys, 0, remarks);
  for (const auto& [key, file] : kOtherFiles) {
    if (!(settings.*file).empty()) settings.*file = settings.path;  // No input may name a file of this machine.
  }
  return settings;
}

}  // namespace

void table(const std::string& bytes) { use_data(saved_table(bytes)); }

void new_rows(const std::string& bytes) {
  constexpr std::string_view kDivider = "\n---\n";
  const size_t end = std::min(bytes.find(kDivider), bytes.size());
  const DataSettings settings = saved_table(bytes.substr(0, end));
  const Dataset dataset(settings);
  const std::string stored = dataset.fold(0).preprocessing;
  const std::string text = decode_text(bytes.substr(std::min(end + kDivider.size(), bytes.size())), "new.csv");
  const NewRows read = parse_new_rows(text, stored, settings, {});
  require(count_inputs(read.columns) == dataset.shape().row.at(0), "new rows have the model's inputs");
  for (const Column& input : read.columns.inputs) require(input.values.size() == read.lines.size(), "no cell is lost");
  std::vector<int64_t> rows(read.lines.size());
  std::iota(rows.begin(), rows.end(), 0);
  std::vector<float> features(rows.size() * count_inputs(read.columns));
  Preprocessing(read.columns, stored).write_features(rows, features.data());
  require(std::ranges::none_of(features, [](float value) { return std::isnan(value); }), "no input is NaN");
}

void dates(const std::string& bytes) {
  const std::optional<WrittenDate> date = parse_date(bytes);
  if (!date) throw InputError("no date");
  int readings = 0;
  for (const DateOrder order : kDateOrders) {
    const std::optional<double> days = date->days(order);
    readings += days ? 1 : 0;
    require(std::abs(days.value_or(0)) < 10'000 * 366, "a year has four digits");
  }
  require(readings > 0, "a date can be read in some order");
}

void tokens(const std::string& bytes) {
  use_data({.path = scratch_file("t.txt", bytes),
            .tokens = bytes.size() % 2 == 0 ? Tokens::kWords : Tokens::kCharacters,
            .context = 2,
            .use = bytes.size() % 4 < 2 ? DataUse::kNextToken : DataUse::kMaskedTokens});
}

void array(const std::string& bytes) {
  const std::filesystem::path file = scratch_file("a", bytes);
  const FileKind kind = kind_of_file(file);
  if (kind == FileKind::kArray) return touch(read_array(file));
  if (!bytes.starts_with("PK")) return touch(read_cifar(file).images);
  const NpzFile archive(file);
  for (const std::string& name : archive.names()) touch(archive.read(name));
}

void labels(const std::string& bytes) {
  const size_t second = std::min(bytes.find("\x93NUMPY", 1), bytes.size());
  const std::array uses = {DataUse::kRows, DataUse::kImages, DataUse::kClouds, DataUse::kGeneration};
  // The minor version of NumPy's format means nothing, so it can choose.
  const DataUse use = uses[bytes.size() > 7 ? static_cast<uint8_t>(bytes[7]) % uses.size() : 0];
  use_data({.path = scratch_file("x.npy", bytes.substr(0, second)),
            .labels = scratch_file("y.npy", bytes.substr(second)),
            .use = use});
}

void image(const std::string& bytes) {
  Image read(scratch_file("i", bytes));
  const PixelLayout layout = read.layout();
  if (layout.height * layout.width > 100'000) return;  // Within the limit, but slow.
  require(read.decode(0).sizes().equals({layout.height, layout.width, layout.colours()}), "pixels match the header");
}

void checkpoint(const std::string& bytes) {
  for (const auto& [name, tensor] : read_safetensors(scratch_file("c", bytes)).tensors) touch(tensor);
}

}  // namespace hfta::fuzz
