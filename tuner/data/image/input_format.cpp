#include "tuner/data/image/input_format.h"

#include <fmt/ranges.h>

#include <bit>

#include "tuner/base/error.h"

namespace hfta::tuner {
namespace {

constexpr int64_t kMostColours = 4;

[[noreturn]] void refuse_shape(const LabelledArray& part, std::string_view why) {
  throw InputError(
      fmt::format("{}: its shape is [{}], {}", part.inputs_name, fmt::join(part.inputs.sizes(), ", "), why));
}

// For [rows, a, b, c]. The channel axis is the one of at most four, or else the one that leaves a square.
bool has_channels_last(const LabelledArray& part) {
  const at::IntArrayRef sizes = part.inputs.sizes();
  if ((sizes[1] <= kMostColours) != (sizes[3] <= kMostColours)) return sizes[3] <= kMostColours;
  if ((sizes[1] == sizes[2]) != (sizes[2] == sizes[3])) return sizes[1] == sizes[2];
  if (sizes[1] != sizes[3] || sizes[1] > 1) {
    refuse_shape(part,
                 "so it is not clear which axis counts the channels.\nSave square images, or at most four channels.");
  }
  return false;
}

void check_image_size(const LabelledArray& part, const std::vector<int64_t>& shape, const DataSettings& settings) {
  const int64_t height = settings.resize > 0 ? settings.resize : shape[1];
  const int64_t width = settings.resize > 0 ? settings.resize : shape[2];
  if (settings.crop_padding >= std::min(height, width)) {
    throw InputError(fmt::format("{}a crop_padding of {} could leave nothing of images of {}x{}.\nLower it.",
                                 settings.at(), settings.crop_padding, height, width));
  }
  if (settings.use != DataUse::kGeneration) return;
  if (height == width && height >= 8 && std::has_single_bit(static_cast<uint64_t>(height))) return;
  throw InputError(fmt::format(
      "{}dcgan makes square images with a side of 8, 16, 32 and so on, but those of {} are {}x{}.\n"
      "Set `resize: {}` under `data`.",
      settings.at(), part.inputs_name, height, width, std::bit_ceil<uint64_t>(std::max<int64_t>({8, height, width}))));
}

}  // namespace

InputFormat::InputFormat(const FoundArrays& arrays, const DataSettings& settings) {
  const LabelledArray& main = arrays.parts.at(Origin::kMain);
  for (const auto& [origin, part] : arrays.parts) {
    if (part.inputs.numel() == 0) refuse_shape(part, "so it is empty.\nSave it again.");
    if (part.inputs.dim() < 2) refuse_shape(part, "like that of labels.\nName the inputs instead, as [rows, ...].");
    if (part.inputs.sizes().slice(1) != main.inputs.sizes().slice(1)) {
      refuse_shape(part, fmt::format("but that of {} is [{}].\nGive rows of one shape.", main.inputs_name,
                                     fmt::join(main.inputs.sizes(), ", ")));
    }
  }
  stored = main.inputs.sizes().slice(1).vec();
  if (settings.use == DataUse::kClouds) {
    if (stored.size() != 2 || (stored[0] != 3 && stored[1] != 3)) {
      refuse_shape(main, "but pointnet needs [clouds, points, 3].\nSave only x, y and z, or choose another model.");
    }
    kind = Kind::kClouds;
    axes = stored[1] == 3 ? std::vector<int64_t>{0, 2, 1} : std::vector<int64_t>{0, 1, 2};
  } else if (stored.size() == 1) {
    const bool changes_images = settings.resize > 0 || settings.crop_padding > 0 || settings.flip;
    if (settings.use != DataUse::kRows || changes_images) {
      refuse_shape(main,
                   fmt::format("but {} images.\nSave it as [rows, height, width], with any channels first or last.",
                               changes_images ? "resize, crop_padding and flip need" : settings.model + " needs"));
    }
    axes = {0, 1};
  } else {
    if (stored.size() > 3)
      refuse_shape(main, "which has more axes than images.\nSave it as [rows, channels, height, width].");
    kind = Kind::kImages;
    axes = stored.size() == 3 && (arrays.images || has_channels_last(main)) ? std::vector<int64_t>{0, 3, 1, 2}
                                                                            : std::vector<int64_t>{0, 1, 2, 3};
    check_image_size(main, shape(), settings);
  }
}

at::Tensor InputFormat::channels_first(const at::Tensor& rows) const {
  return (rows.dim() < std::ssize(axes) ? rows.unsqueeze(1) : rows).permute(axes);
}

std::vector<int64_t> InputFormat::shape() const {
  std::vector<int64_t> sizes = stored;
  if (sizes.size() + 1 < axes.size()) sizes.insert(sizes.begin(), 1);
  std::vector<int64_t> permuted;
  for (size_t i = 1; i < axes.size(); ++i) permuted.push_back(sizes[axes[i] - 1]);
  return permuted;
}

}  // namespace hfta::tuner
