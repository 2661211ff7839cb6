#include "tuner/data/image/find_arrays.h"

#include <ATen/ops/cat.h>
#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <set>

#include "tuner/base/error.h"
#include "tuner/base/suggest.h"
#include "tuner/data/image/arrays.h"

namespace hfta::tuner {
namespace {

const std::set<std::string> kInputWords = {"x",      "image",   "images",   "img",    "imgs",  "data",  "input",
                                           "inputs", "feature", "features", "points", "cloud", "clouds"};
const std::set<std::string> kLabelWords = {"y", "label", "labels", "target", "targets"};
const std::set<std::string> kFormatWords = {"npy", "gz", "bin", "ubyte", "idx", "idx1", "idx2", "idx3", "idx4"};
const std::map<std::string, Origin> kOriginWords = {
    {"train", Origin::kMain},       {"training", Origin::kMain},         {"val", Origin::kValidation},
    {"valid", Origin::kValidation}, {"validation", Origin::kValidation}, {"test", Origin::kTest},
    {"t10k", Origin::kTest}};

// In lower case. "trainX" is two.
std::vector<std::string> words_of_name(const std::string& name) {
  std::vector<std::string> words(1);
  unsigned char previous = 0;
  for (const unsigned char c : name) {
    const bool is_letter = std::isalnum(c) != 0 || c >= 0x80;
    if (!is_letter || (std::isupper(c) != 0 && std::islower(previous) != 0)) words.emplace_back();
    if (is_letter) words.back() += static_cast<char>(std::tolower(c));
    previous = c;
  }
  std::erase(words, "");
  return words;
}

namespace fs = std::filesystem;
using Holds = ArrayName::Holds;
using Names = std::vector<ArrayName>;

const std::map<Origin, std::string> kLabelKeys = {
    {Origin::kMain, "labels"}, {Origin::kValidation, "validation_labels"}, {Origin::kTest, "test_labels"}};

template <typename Test>
Names names_where(Names names, Test is_wanted) {
  std::erase_if(names, std::not_fn(is_wanted));
  return names;
}

std::string listed(const Names& names) {
  std::vector<std::string> texts;
  texts.reserve(names.size());
  for (const ArrayName& name : names) texts.push_back(name.text);
  return list_names(texts);
}

at::Tensor read_labels_file(const fs::path& path) {
  if (kind_of_file(path) != FileKind::kArchive) return read_array(path);
  const NpzFile archive(path);
  const std::vector<std::string> names = archive.names();
  if (names.size() == 1) return archive.read(names.front());
  throw InputError(
      fmt::format("{}: it is not clear which of these holds the labels: {}.\nSave them in a file of their own.",
                  path.string(), list_names(names)));
}

// The arrays of an .npz file, the array files of a folder, or a single file and the label files beside it.
class ArrayCollection {
 public:
  ArrayCollection(fs::path path, const DataSettings& settings) : path_(std::move(path)), settings_(settings) {
    const FileKind kind = kind_of_file(path_);
    if (kind == FileKind::kArchive) {
      for (const std::string& name : archive_.emplace(path_).names()) names_.emplace_back(name);
      return;
    }
    if (settings.target) {
      throw InputError(
          fmt::format("{}`target` names an array of an .npz file, which {} is not.\n"
                      "Remove it. To name a file of labels, write `labels`.",
                      settings.at(), path_.string()));
    }
    if (kind != FileKind::kFolder) single_file_.emplace(path_.filename().string());
    folder_ = single_file_ ? path_.parent_path() : path_;
    std::set<std::string> files;
    std::error_code unlisted;
    for (const fs::path& file : fs::directory_iterator(folder_ / ".", unlisted)) files.insert(file.filename());
    for (const fs::path file : files) {
      const bool is_also_unpacked = file.extension() == ".gz" && files.contains(file.stem());
      if (is_also_unpacked || file.string().starts_with('.')) continue;
      if (single_file_ && ArrayName(file).holds != Holds::kLabels) continue;
      const FileKind its_kind = kind_of_file(folder_ / file);
      if (its_kind == FileKind::kArray || its_kind == FileKind::kCifar) names_.emplace_back(file);
    }
  }

  [[nodiscard]] bool is_folder_without_arrays() const { return !single_file_ && names_.empty(); }

  // Whether it has inputs that are named for this part.
  [[nodiscard]] bool has(Origin origin) const { return !single_file_ && !inputs_named(origin).empty(); }

  // Whether it has those inputs, and nothing that could label them.
  [[nodiscard]] bool lacks_labels(Origin origin) const {
    const ArrayName inputs = inputs_for(origin).front();
    return settings_.use != DataUse::kGeneration && !is_cifar(inputs) && labels_named_for(inputs).empty();
  }

  [[nodiscard]] LabelledArray read(Origin origin, const fs::path& labels_file) const {
    const Names inputs = inputs_for(origin);
    LabelledArray part{.inputs_name = place_of(inputs.front())};
    if (is_cifar(inputs.front())) {
      part = read_cifar_files(inputs);
    } else {
      part.inputs = read_one(inputs.front());
    }
    if (settings_.use == DataUse::kGeneration) return {.inputs = part.inputs, .inputs_name = part.inputs_name};
    if (!labels_file.empty()) {
      part.labels = read_labels_file(labels_file);
      part.labels_name = labels_file.string();
    } else if (!part.labels.defined()) {
      const ArrayName labels = labels_for(inputs.front(), origin);
      part.labels = read_one(labels);
      part.labels_name = place_of(labels);
    }
    return part;
  }

 private:
  [[nodiscard]] bool is_cifar(const ArrayName& name) const {
    return !archive_ && kind_of_file(folder_ / name.text) == FileKind::kCifar;
  }

  [[nodiscard]] std::string place_of(const ArrayName& name) const {
    return archive_ ? fmt::format("{}[{}]", path_.string(), name.text) : (folder_ / name.text).string();
  }

  [[nodiscard]] at::Tensor read_one(const ArrayName& name) const {
    return archive_ ? archive_->read(name.text) : read_array(folder_ / name.text);
  }

  [[nodiscard]] LabelledArray read_cifar_files(const Names& files) const {
    std::vector<at::Tensor> images, labels;
    for (const ArrayName& file : files) {
      const CifarBatch batch = read_cifar(folder_ / file.text);
      images.push_back(batch.images);
      labels.push_back(batch.labels);
    }
    const std::string name = files.size() == 1 ? place_of(files.front()) : (folder_ / listed(files)).string();
    return {files.size() == 1 ? images.front() : at::cat(images), at::cat(labels), name, name};
  }

  [[nodiscard]] bool is_target(const ArrayName& name) const {
    return settings_.target && name.words == ArrayName(*settings_.target).words;
  }

  [[nodiscard]] Names inputs_named(std::optional<Origin> origin) const {
    const Names others = names_where(names_, [&](const ArrayName& name) {
      return name.origin == origin && name.holds != Holds::kLabels && !is_target(name);
    });
    const Names plain = names_where(others, [](const ArrayName& name) { return name.holds == Holds::kInputs; });
    return plain.empty() ? others : plain;
  }

  // One name, or several of CIFAR files.
  [[nodiscard]] Names inputs_for(Origin origin) const {
    if (single_file_) return {*single_file_};
    Names found = inputs_named(origin);
    if (found.empty()) found = inputs_named(std::nullopt);
    // A file given as validation data may hold only test rows, and the reverse.
    if (found.empty() && origin != Origin::kMain) {
      found = inputs_named(origin == Origin::kTest ? Origin::kValidation : Origin::kTest);
    }
    const auto is_batch = [&](const ArrayName& name) { return is_cifar(name); };
    if (found.size() == 1 || (!found.empty() && std::ranges::all_of(found, is_batch))) return found;
    if (names_.empty()) {
      throw InputError(
          fmt::format("{}: this is a folder, and has no NumPy .npy, IDX or CIFAR file.\n"
                      "Name a file in it, or give every part as a folder of images.",
                      path_.string()));
    }
    throw InputError(fmt::format("{}: it is not clear which of these holds the inputs: {}.\n{}", path_.string(),
                                 listed(found.empty() ? names_ : found),
                                 archive_ ? "Save them as x, and the labels as y." : "Name one file as the path."));
  }

  [[nodiscard]] Names labels_named_for(const ArrayName& inputs) const {
    const Names of_part = names_where(names_, [&](const ArrayName& name) {
      return name.origin == inputs.origin && name.text != inputs.text &&
             (settings_.target ? is_target(name) : name.holds == Holds::kLabels);
    });
    const Names alike = names_where(of_part, [&](const ArrayName& name) { return name.subject == inputs.subject; });
    return alike.empty() && !single_file_ ? of_part : alike;
  }

  [[nodiscard]] ArrayName labels_for(const ArrayName& inputs, Origin origin) const {
    if (settings_.target && origin == Origin::kMain) {
      const bool has_parts = std::ranges::any_of(
          names_, [&](const ArrayName& name) { return is_target(name) && name.origin == inputs.origin; });
      if (!has_parts) return ArrayName(*settings_.target);  // Reading it fails clearly if it is absent.
    }
    const Names found = labels_named_for(inputs);
    if (found.size() == 1) return found.front();
    const std::string cause =
        found.empty() ? "no labels were found for it" : "its labels could be any of " + listed(found);
    throw InputError(fmt::format(
        "{}: {}.\n{}", place_of(inputs), cause,
        archive_ ? fmt::format("Name their array with `target` under `data`, or their file with `{}`. There are: {}.",
                               kLabelKeys.at(origin), listed(names_))
                 : fmt::format("Name their file with `{}` under `data`.", kLabelKeys.at(origin))));
  }

  fs::path path_;
  const DataSettings& settings_;
  std::optional<NpzFile> archive_;
  fs::path folder_;
  std::optional<ArrayName> single_file_;  // The single file. `names_` then has only labels.
  Names names_;
};

FoundArrays read_parts(const ArrayCollection& main, const DataSettings& settings) {
  FoundArrays found;
  found.parts[Origin::kMain] = main.read(Origin::kMain, settings.locate(settings.labels));
  for (const auto& [origin, path, labels, is_split_from_main] : held_out_parts(settings)) {
    if (!path.empty()) {
      found.parts[origin] = ArrayCollection(path, settings).read(origin, labels);
    } else if (is_split_from_main || !main.has(origin)) {
      continue;
    } else if (origin == Origin::kTest && main.lacks_labels(origin)) {  // As in a competition.
      found.notices.emplace_back("the test rows have no labels, and are left out.");
    } else {
      found.parts[origin] = main.read(origin, {});
    }
  }
  return found;
}

}  // namespace

ArrayName::ArrayName(std::string name) : text(std::move(name)) {
  // numpy.savez(file, x, y) gives these names.
  for (const std::string& word : words_of_name(text == "arr_0" ? "x" : text == "arr_1" ? "y" : text)) {
    if (kOriginWords.contains(word)) {
      origin = kOriginWords.at(word);
      continue;
    }
    words.push_back(word);
    if (kLabelWords.contains(word)) {
      holds = Holds::kLabels;
    } else if (kInputWords.contains(word)) {
      if (holds == Holds::kUnknown) holds = Holds::kInputs;
    } else if (!kFormatWords.contains(word)) {
      subject.push_back(word);
    }
  }
}

std::array<HeldOutPart, 2> held_out_parts(const DataSettings& settings) {
  return {
      {{Origin::kValidation, settings.locate(settings.validation_path), settings.locate(settings.validation_labels),
        settings.folds > 1},
       {Origin::kTest, settings.locate(settings.test_path), settings.locate(settings.test_labels), settings.test > 0}}};
}

FoundArrays find_arrays(const DataSettings& settings) {
  const ArrayCollection main(settings.path, settings);
  return main.is_folder_without_arrays() ? read_image_folders(settings) : read_parts(main, settings);
}

}  // namespace hfta::tuner
