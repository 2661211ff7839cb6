#include "tuner/data/image/find_arrays.h"

#include <ATen/ops/empty.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <thread>

#include "search/random.h"
#include "tuner/base/error.h"
#include "tuner/base/numbers.h"
#include "tuner/base/suggest.h"
#include "tuner/data/core/staging.h"
#include "tuner/data/image/image.h"
#include "tuner/data/image/image_files.h"

namespace hfta::tuner {
namespace {

using ImagePaths = std::vector<std::filesystem::path>;

constexpr unsigned kMostDecoders = 8;  // Each holds one image at its full size.

// Goes on past a bad file, so that one message can name them all.
void for_each_image(const ImagePaths& files, const std::function<void(size_t index, Image& image)>& visit) {
  std::vector<std::string> errors(files.size());
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t index = next++; index < files.size(); index = next++) {
      try {
        Image image(files[index]);
        visit(index, image);
      } catch (const InputError& error) {
        errors[index] = error.what();
      }
    }
  };
  std::vector<std::future<void>> threads(std::clamp(std::thread::hardware_concurrency(), 1U, kMostDecoders));
  for (std::future<void>& thread : threads) thread = std::async(std::launch::async, work);
  for (std::future<void>& thread : threads) thread.get();

  std::string message;
  std::vector<std::string> others;
  for (size_t index = 0; index < files.size(); ++index) {
    if (message.empty()) {
      message = errors[index];
    } else if (!errors[index].empty()) {
      others.push_back(files[index].string());
    }
  }
  if (!others.empty()) message += fmt::format("\nThese cannot be read either: {}.", list_names(others));
  if (!message.empty()) throw InputError(message);
}

// A layout that holds every image with no loss of colour or depth. Small images of one size are not enlarged here, to
// save memory: each batch is resized anyway.
PixelLayout common_layout(const ImagePaths& files, const std::vector<PixelLayout>& layouts, int64_t resize) {
  PixelLayout common{.height = layouts[0].height,
                     .width = layouts[0].width,
                     .has_colour = std::ranges::any_of(layouts, &PixelLayout::has_colour),
                     .has_16_bits = std::ranges::any_of(layouts, &PixelLayout::has_16_bits)};
  const auto odd = std::ranges::find_if(
      layouts, [&](const PixelLayout& one) { return one.height != common.height || one.width != common.width; });
  if (odd != layouts.end() && resize == 0) {
    throw InputError(
        fmt::format("{}: it is {}x{}, but {} is {}x{}.\nSet `resize` under `data`, to give all the images one size.",
                    files[odd - layouts.begin()].string(), odd->height, odd->width, files[0].string(), common.height,
                    common.width));
  }
  if (resize > 0 && (odd != layouts.end() || common.height * common.width > resize * resize)) {
    common.height = common.width = resize;
  }
  return common;
}

at::Tensor allocate_images(int64_t count, const PixelLayout& layout, const DataSettings& settings) {
  const at::ScalarType type = layout.has_16_bits ? at::kFloat : at::kByte;
  const int64_t bytes = count * layout.height * layout.width * layout.channels() * c10::elementSize(type);
  const int64_t memory = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  if (bytes > memory / 4 * 3) {
    throw InputError(
        fmt::format("{}: {} of {}x{} would take {}, and this machine has {}.\n"
                    "Set a smaller `resize` under `data`, or save them as a .npy file, which is memory-mapped.",
                    settings.path.string(), counted(count, "image"), layout.height, layout.width, bytes_text(bytes),
                    bytes_text(memory)));
  }
  return at::empty({count, layout.height, layout.width, layout.channels()}, type);
}

void check_image_settings(const DataSettings& settings) {
  const bool names_labels =
      !settings.labels.empty() || !settings.validation_labels.empty() || !settings.test_labels.empty();
  if (!names_labels && settings.task != TaskKind::kRegression) return;
  throw InputError(fmt::format("{}{} holds images, whose classes are its sub-folders.\nRemove {}.", settings.at(),
                               settings.path.string(), names_labels ? "the files of labels" : "`task`"));
}

}  // namespace

FoundArrays read_image_folders(const DataSettings& settings) {
  const ImageFiles found = find_image_files(settings);
  check_image_settings(settings);
  ImagePaths files;
  for (const auto& [origin, part] : found.parts) files.insert(files.end(), part.files.begin(), part.files.end());
  std::vector<PixelLayout> layouts(files.size());
  for_each_image(files, [&](size_t index, const Image& image) { layouts[index] = image.layout(); });
  const PixelLayout common = common_layout(files, layouts, settings.resize);

  const at::Tensor images = allocate_images(std::ssize(files), common, settings);
  const int64_t side = common.height == settings.resize && common.width == settings.resize ? settings.resize : 0;
  std::vector<uint64_t> checksums(files.size());
  for_each_image(files, [&](size_t index, Image& image) {
    checksums[index] = image.checksum();
    const at::Tensor row = images[static_cast<int64_t>(index)].copy_(image.decode(side));
    if (common.has_16_bits && !layouts[index].has_16_bits) row.mul_(UINT16_MAX / UINT8_MAX);
  });

  FoundArrays arrays{.notices = found.notices, .images = FoundArrays::Images{.classes = found.classes}};
  for (const uint64_t checksum : checksums) arrays.images->hash = search::derive(arrays.images->hash, checksum);
  for (const std::string& name : found.classes) arrays.images->hash = search::derive(arrays.images->hash, name);
  for (int64_t first = 0; const auto& [origin, part] : found.parts) {
    LabelledArray& array = arrays.parts[origin] = {.inputs = images.narrow(0, first, std::ssize(part.files)),
                                                   .inputs_name = part.folder.string(),
                                                   .labels_name = part.folder.string()};
    first += std::ssize(part.files);
    if (!part.labels.empty()) array.labels = send_to(c10::kCPU, part.labels);
  }
  if (!found.classes.empty()) arrays.notices.push_back(fmt::format("classes: {}.", list_names(found.classes, 10)));
  if (const auto count = std::ranges::count_if(layouts, &PixelLayout::has_alpha); count > 0) {
    arrays.notices.push_back(fmt::format("whatever is transparent in {} is laid on white.", counted(count, "image")));
  }
  return arrays;
}

}  // namespace hfta::tuner
