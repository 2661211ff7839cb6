#include "tuner/data/image/transform.h"

#include <ATen/ops/_upsample_bilinear2d_aa.h>
#include <ATen/ops/constant_pad_nd.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>

#include "tuner/base/error.h"
#include "tuner/data/core/staging.h"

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

// Values are summed relative to the first, so that a large offset costs no precision.
struct ChannelSums {
  double first = 0, count = 0, sum = 0, squares = 0;
  double least = std::numeric_limits<double>::infinity();
  double most = -least;

  void add(std::span<const float> values) {
    if (count == 0) first = values.front();
    count += static_cast<double>(values.size());
    for (const double value : values) {
      sum += value - first;
      squares += (value - first) * (value - first);
      least = std::min(least, value);
      most = std::max(most, value);
    }
  }
  [[nodiscard]] double mean() const { return first + sum / count; }
  [[nodiscard]] double variance() const { return std::max(0.0, (squares - sum * sum / count) / count); }
};

std::vector<ChannelSums> sum_channels(const at::Tensor& inputs, std::span<const int64_t> rows,
                                      const InputFormat& format) {
  std::vector<ChannelSums> sums(format.shape().front());
  const size_t per_channel = c10::multiply_integers(format.stored) / sums.size();
  const size_t rows_at_once = std::max<size_t>(1, (size_t{1} << 18) / (per_channel * sums.size()));
  for (size_t first = 0; first < rows.size(); first += rows_at_once) {
    const at::Tensor index = send_to(c10::kCPU, rows.subspan(first, std::min(rows_at_once, rows.size() - first)));
    const at::Tensor some = format.channels_first(inputs.index_select(0, index)).to(at::kFloat).contiguous();
    const float* values = some.const_data_ptr<float>();
    for (int64_t row = 0; row < some.size(0); ++row) {
      for (ChannelSums& channel : sums) channel.add({std::exchange(values, values + per_channel), per_channel});
    }
  }
  return sums;
}

// Each image is cut from its copy with a border of zeros, and read backwards if it is flipped.
at::Tensor crop_and_flip(const at::Tensor& images, int64_t padding, bool flip, const Draws& draws) {
  const int64_t rows = images.size(0), channels = images.size(1), height = images.size(2), width = images.size(3);
  std::vector<int64_t> places;
  places.reserve(rows * (height + width));
  for (int64_t row = 0; row < rows; ++row) {
    const uint64_t key = draws.key(row);
    const auto top = static_cast<int64_t>(search::derive(key, "top") % (2 * padding + 1));
    const auto left = static_cast<int64_t>(search::derive(key, "left") % (2 * padding + 1));
    const bool mirrored = flip && search::derive(key, "flip") % 2 == 1;
    for (int64_t y = 0; y < height; ++y) places.push_back(top + y);
    for (int64_t x = 0; x < width; ++x) places.push_back(left + (mirrored ? width - 1 - x : x));
  }
  const at::Tensor index = send_to(images.device(), places).view({rows, 1, 1, height + width});
  const at::Tensor lines =
      index.narrow(3, 0, height).transpose(2, 3).expand({rows, channels, height, width + 2 * padding});
  const at::Tensor padded = at::constant_pad_nd(images, {padding, padding, padding, padding});
  return padded.gather(2, lines).gather(3, index.narrow(3, height, width).expand(images.sizes()));
}

// Box and Muller's method.
at::Tensor noise_for(int64_t rows, c10::Device device, const Draws& draws) {
  std::vector<float> noise;
  noise.reserve(rows * kMostLatent);
  for (int64_t row = 0; row < rows; ++row) {
    search::Random random(search::derive(draws.key(row), "noise"));
    for (int64_t i = 0; i < kMostLatent; i += 2) {
      const auto radius = static_cast<float>(std::sqrt(-2 * std::log(random.uniform())));
      const auto angle = static_cast<float>(2 * std::numbers::pi * random.uniform());
      noise.insert(noise.end(), {radius * std::cos(angle), radius * std::sin(angle)});
    }
  }
  return send_to(device, noise).view({rows, kMostLatent});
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

Scaling measure_scaling(const at::Tensor& inputs, std::span<const int64_t> rows, const InputFormat& format,
                        DataUse use) {
  const std::vector<ChannelSums> sums = sum_channels(inputs, rows, format);
  const double least = std::ranges::min(sums, {}, &ChannelSums::least).least;
  const double most = std::ranges::max(sums, {}, &ChannelSums::most).most;
  double mean_variance = 0;
  for (const ChannelSums& channel : sums) mean_variance += channel.variance() / static_cast<double>(sums.size());
  Scaling scaling;
  for (const ChannelSums& channel : sums) {
    double spread = std::sqrt(use == DataUse::kClouds ? mean_variance : channel.variance());
    if (use == DataUse::kGeneration) spread = (most - least) / 2;
    scaling.mean.push_back(static_cast<float>(use == DataUse::kGeneration ? (most + least) / 2 : channel.mean()));
    scaling.factor.push_back(spread > std::numeric_limits<float>::min() ? static_cast<float>(1 / spread) : 0);
  }
  return scaling;
}

Preparation array_preparation(const InputFormat& format, const Scaling& scaling, const DataSettings& settings) {
  std::vector<int64_t> by_channel(format.axes.size() - 1, 1);
  by_channel.front() = -1;
  return [=](const at::Tensor& stored, const at::Tensor& targets, const Draws& draws) -> Batch {
    const c10::Device device = stored.device();
    at::Tensor x = format.channels_first(stored).to(at::kFloat, /*non_blocking=*/true, /*copy=*/true,
                                                    at::MemoryFormat::Contiguous);
    if (settings.resize > 0 && (x.size(2) != settings.resize || x.size(3) != settings.resize)) {
      x = at::_upsample_bilinear2d_aa(x, {settings.resize, settings.resize}, /*align_corners=*/false);
    }
    if (draws.for_training && (settings.crop_padding > 0 || settings.flip)) {
      x = crop_and_flip(x, settings.crop_padding, settings.flip, draws);
    }
    x.sub_(send_to(device, scaling.mean).view(by_channel)).mul_(send_to(device, scaling.factor).view(by_channel));
    if (format.kind == InputFormat::Kind::kClouds) x = x.transpose(1, 2);
    // With one channel, strides can also pass for channels-last, which would choose other kernels for some batches.
    x = x.contiguous().view(-1).view(x.sizes());
    return {x, settings.use == DataUse::kGeneration ? noise_for(x.size(0), device, draws) : targets};
  };
}

}  // namespace hfta::tuner
