#include "tuner/data/image/image_files.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "tuner/base/bytes.h"
#include "tuner/base/error.h"
#include "tuner/base/numbers.h"
#include "tuner/base/suggest.h"
#include "tuner/data/image/arrays.h"
#include "tuner/data/image/find_arrays.h"
#include "tuner/sweep/yaml/scalars.h"

namespace hfta::tuner {
namespace {

namespace fs = std::filesystem;
using Paths = std::vector<fs::path>;

// What file managers and archivers leave behind, besides names that start with a dot.
const std::set<std::string> kIgnoredNames = {"__macosx", "@eadir", "thumbs.db", "desktop.ini"};
const std::set<std::string> kImageExtensions = {".png", ".jpg", ".jpeg"};

// A file that is named as an image must be one. Any other may be.
bool counts_as_image(const fs::path& file) {
  return kImageExtensions.contains(lower_case(file.extension().string())) || kind_of_file(file) == FileKind::kImage;
}

// What a folder holds, sorted by name.
struct FolderTree {
  fs::path path;
  Paths images, other_files;
  std::vector<FolderTree> folders;

  // `above` lists its ancestors, to stop at a symbolic link that leads back to one.
  explicit FolderTree(fs::path folder, Paths above = {}) : path(std::move(folder)) {
    std::error_code error;
    const std::set<fs::path> entries(fs::directory_iterator(path, error), {});
    if (error) throw InputError(fmt::format("{}: cannot list this folder: {}.", path.string(), error.message()));
    const fs::path real = fs::canonical(path);
    if (std::ranges::count(above, real) > 0) return;
    above.push_back(real);
    for (const fs::path& entry : entries) {
      const std::string name = lower_case(entry.filename().string());
      if (name.starts_with('.') || kIgnoredNames.contains(name)) continue;
      if (fs::is_directory(entry, error)) {
        folders.emplace_back(entry, above);
      } else {
        (counts_as_image(entry) ? images : other_files).push_back(entry);
      }
    }
  }

  [[nodiscard]] std::string name() const { return path.filename().string(); }
  [[nodiscard]] std::optional<Origin> origin() const { return ArrayName(name()).origin; }
  [[nodiscard]] bool has_images() const {
    return !images.empty() || std::ranges::any_of(folders, &FolderTree::has_images);
  }

  // Skips the nested folder of the same name that unpacking an archive leaves, as in train/train.
  [[nodiscard]] const FolderTree& inner() const {
    return images.empty() && folders.size() == 1 && folders[0].name() == name() ? folders[0].inner() : *this;
  }

  // Whether its folders are parts, such as train and test. "train" may be a class too, but then it holds images.
  [[nodiscard]] bool has_split_folders() const {
    const auto training = std::ranges::find(folders, std::optional(Origin::kMain), &FolderTree::origin);
    if (training == folders.end() || !training->has_images()) return false;
    const auto could_be_class = [](const FolderTree& folder) { return !folder.origin() && folder.has_images(); };
    return training->images.empty() || std::ranges::none_of(folders, could_be_class);
  }

  // Of a divided folder. Null if it has no such part.
  [[nodiscard]] const FolderTree* part(Origin wanted) const {
    const FolderTree* found = nullptr;
    for (const FolderTree& folder : folders) {
      if (folder.origin() != wanted || !folder.has_images()) continue;
      if (found != nullptr) {
        throw InputError(fmt::format("{}: either {} or {} could be meant.\nName each part's folder under `data`.",
                                     path.string(), found->name(), folder.name()));
      }
      found = &folder;
    }
    return found;
  }

  void add_all(Paths FolderTree::* kind, Paths& files) const {
    files.insert(files.end(), (this->*kind).begin(), (this->*kind).end());
    for (const FolderTree& folder : folders) folder.add_all(kind, files);
  }
};

FolderTree tree_at(const fs::path& path) {
  const FileKind kind = kind_of_file(path);
  if (kind != FileKind::kFolder) {
    if (!fs::exists(path)) (void)read_bytes(path);  // Which says where it was looked for.
    throw InputError(
        fmt::format("{}: this is a file, but `path` is a folder of images.\nName a folder here too.", path.string()));
  }
  FolderTree tree(path.has_filename() ? path : path.parent_path());
  if (tree.has_images()) return tree;
  throw InputError(
      fmt::format("{}: this is a folder, and has no PNG or JPEG image and no NumPy .npy, IDX or CIFAR .bin file.\n"
                  "Name a file in it, or convert its files to one of those.",
                  path.string()));
}

class ImageFinder {
 public:
  explicit ImageFinder(const DataSettings& settings) : has_classes_(settings.use != DataUse::kGeneration) {
    const FolderTree whole = tree_at(settings.path);
    const FolderTree& root = whole.inner();
    const bool has_split_folders = root.has_split_folders();
    add(Origin::kMain, has_split_folders ? *root.part(Origin::kMain) : root);
    for (const HeldOutPart& other : held_out_parts(settings)) {
      if (!other.path.empty()) {
        const FolderTree tree = tree_at(other.path);
        const FolderTree* part = tree.inner().has_split_folders() ? tree.inner().part(other.origin) : nullptr;
        add(other.origin, part != nullptr ? *part : tree);
      } else if (const FolderTree* part =
                     has_split_folders && !other.is_split_from_main ? root.part(other.origin) : nullptr) {
        // The test images of competitions have no classes.
        if (!has_classes_ || std::ranges::any_of(part->inner().folders, &FolderTree::has_images))
          add(other.origin, *part);
      }
    }
    for (const FolderTree& folder : root.folders) {
      const auto is_from_it = [&](const auto& part) { return fs::equivalent(part.second.folder, folder.path); };
      if (has_split_folders && folder.has_images() && std::ranges::none_of(found_.parts, is_from_it)) {
        found_.notices.push_back(fmt::format("the folder {} is left out.", folder.path.string()));
      }
    }
    if (has_split_folders) unlabelled_images_.insert(unlabelled_images_.end(), root.images.begin(), root.images.end());
    note(unlabelled_images_, "image", "in no sub-folder");
    note(other_files_, "file", "neither PNG nor JPEG");
  }

  [[nodiscard]] ImageFiles take() { return std::move(found_); }

 private:
  void add(Origin origin, const FolderTree& tree) {
    ImagePart& part = found_.parts[origin] = {.folder = tree.path};
    tree.add_all(&FolderTree::other_files, other_files_);
    if (!has_classes_) return tree.add_all(&FolderTree::images, part.files);

    const FolderTree& top = tree.inner();
    unlabelled_images_.insert(unlabelled_images_.end(), top.images.begin(), top.images.end());
    std::vector<std::string>& classes = found_.classes;
    for (const FolderTree& folder : top.folders) {
      if (!folder.has_images()) continue;
      if (folder.origin() && folder.images.empty() && ArrayName(folder.name()).words.empty()) {
        throw InputError(
            fmt::format("{}: this seems to be a part of the data, but lies among the classes.\n"
                        "Move them into a folder named train, beside it.",
                        folder.path.string()));
      }
      if (origin == Origin::kMain) classes.push_back(folder.name());
      const auto known = std::ranges::find(classes, folder.name());
      if (known == classes.end()) {
        throw InputError(fmt::format("{}: no training image has this class.\n{}The classes are: {}.",
                                     folder.path.string(), did_you_mean(folder.name(), classes), list_names(classes)));
      }
      folder.add_all(&FolderTree::images, part.files);
      part.labels.resize(part.files.size(), known - classes.begin());
    }
    if (part.files.empty()) {
      throw InputError(
          fmt::format("{}: its images have no classes.\nPut them in a sub-folder for each class.", top.path.string()));
    }
    if (classes.size() < 2) {
      throw InputError(fmt::format("{}: its only class is {}.\nName the folder that has a sub-folder for each class.",
                                   top.path.string(), classes[0]));
    }
  }

  void note(const Paths& files, std::string_view noun, std::string_view why) {
    if (files.empty()) return;
    std::vector<std::string> names(files.begin(), files.end());
    found_.notices.push_back(
        fmt::format("left out, as {}: {} ({}).", why, counted(files.size(), noun), list_names(names, 3)));
  }

  bool has_classes_;
  ImageFiles found_;
  Paths unlabelled_images_, other_files_;
};

}  // namespace

ImageFiles find_image_files(const DataSettings& settings) { return ImageFinder(settings).take(); }

}  // namespace hfta::tuner
