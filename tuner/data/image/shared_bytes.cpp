#include "tuner/data/image/shared_bytes.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <optional>
#include <ranges>
#include <span>

#include "tuner/base/bytes.h"
#include "tuner/base/error.h"
#include "tuner/data/image/mapped_file.h"

namespace hfta::tuner {
namespace {

using namespace std::string_view_literals;

constexpr size_t kLeastMapped = size_t{1} << 20;

struct Signature {
  size_t offset;
  std::string_view bytes;
  std::string_view what;
};

// Formats that users give by mistake, by their magic bytes.
constexpr std::array kSignatures = std::to_array<Signature>({
    {0, "\x93NUMPY", "a NumPy .npy file"},
    {0, "PK\x03\x04", "a zip archive, such as a NumPy .npz file"},
    {0, "\0\0\x08\x01"sv, "an IDX file"},
    {0, "\0\0\x08\x03"sv, "an IDX file"},
    {257, "ustar", "a tar archive. Unpack it, and name a file from it"},
    {0, "\x80\x02", "a Python pickle. Save the arrays with numpy.save, or for CIFAR take the binary version"},
    {0, "\x80\x03", "a Python pickle. Save the arrays with numpy.save"},
    {0, "\x80\x04", "a Python pickle. Save the arrays with numpy.save"},
    {0, "\x80\x05", "a Python pickle. Save the arrays with numpy.save"},
    {0, "\x89HDF", "an HDF5 file. Save the arrays with numpy.save"},
    {0, "\x89PNG", "a PNG image. Name a folder of images, with a sub-folder for each class"},
    {0, "\xff\xd8\xff", "a JPEG image. Name a folder of images, with a sub-folder for each class"},
    {0, "GIF8", "a GIF image. Convert it to PNG"},
    {0, "II*\0"sv, "a TIFF image. Convert it to PNG"},
    {0, "MM\0*"sv, "a TIFF image. Convert it to PNG"},
    {6, "\0\0\0\0\x36\0\0\0\x28"sv, "a BMP image. Convert it to PNG"},
    {8, "WEBP", "a WebP image. Convert it to PNG"},
    {4, "ftyp", "a HEIC or AVIF image, or a video. Convert it to PNG"},
    {0, "\xfd\x37zXZ", "compressed with xz. Unpack it, or use gzip"},
    {0, "\x28\xb5\x2f\xfd", "compressed with zstd. Unpack it, or use gzip"},
    {0, "BZh", "compressed with bzip2. Unpack it, or use gzip"},
    {0, "version https://git-lfs", "a Git LFS pointer. Fetch the file with `git lfs pull`"},
    {0, "<!DOCTYPE", "a web page. Download the file again"},
    {0, "<!doctype", "a web page. Download the file again"},
    {0, "<html", "a web page. Download the file again"},
});

}  // namespace

std::string_view SharedBytes::slice(uint64_t offset, uint64_t count) const {
  if (offset > view.size() || count > view.size() - offset) fail_as_cut_short();
  return view.substr(offset, count);
}

uint64_t SharedBytes::little_endian(uint64_t offset, uint64_t count) const {
  uint64_t number = 0;
  for (const char byte : std::views::reverse(slice(offset, count))) number = number << 8 | static_cast<uint8_t>(byte);
  return number;
}

uint64_t SharedBytes::big_endian(uint64_t offset, uint64_t count) const {
  uint64_t number = 0;
  for (const char byte : slice(offset, count)) number = number << 8 | static_cast<uint8_t>(byte);
  return number;
}

bool SharedBytes::look_like_text() const {
  const auto is_text = [](unsigned char c) { return c >= ' ' || c == '\t' || c == '\n' || c == '\r'; };
  const std::string_view head = view.substr(0, 4096);
  return std::ranges::all_of(head, is_text) && head.find_first_of("\r\n") != std::string_view::npos;
}

void SharedBytes::fail(std::string_view message) const { throw InputError(fmt::format("{}: {}", name, message)); }

void SharedBytes::fail_as_cut_short() const { fail("it is cut short.\nCopy or download it again."); }

void SharedBytes::fail_if_known(std::string_view wanted) const {
  for (const Signature& signature : kSignatures) {
    if (view.substr(std::min(signature.offset, view.size())).starts_with(signature.bytes)) {
      fail(fmt::format("this is not {}: it is {}.", wanted, signature.what));
    }
  }
  if (look_like_text()) fail(fmt::format("this is not {}: it is text.", wanted));
}

void SharedBytes::fail_as_not(std::string_view wanted) const {
  fail_if_known(wanted);
  const std::string_view start = view.substr(0, 6);
  fail(fmt::format("this is not {}: it starts with the bytes {:02x}.", wanted,
                   fmt::join(std::vector<unsigned char>(start.begin(), start.end()), " ")));
}

SharedBytes share_bytes(std::string name, std::string bytes) {
  const auto owner = std::make_shared<std::string>(std::move(bytes));
  return {std::move(name), *owner, owner};
}

SharedBytes open_bytes(const std::filesystem::path& path) {
  std::error_code not_a_file;  // Reading it then reports the error.
  const bool is_large = std::filesystem::file_size(path, not_a_file) >= kLeastMapped && !not_a_file;
  std::optional<SharedBytes> mapped = is_large ? map_file(path) : std::nullopt;
  SharedBytes bytes = mapped ? std::move(*mapped) : share_bytes(path.string(), read_bytes(path));
  // Some browsers gzip a download once more.
  for (int layer = 0; layer < 2 && bytes.view.starts_with(kGzipMagic); ++layer) {
    bytes = share_bytes(bytes.name, gunzip(bytes.view, bytes.name));
  }
  if (bytes.view.empty()) bytes.fail("the file is empty.\nCopy or download it again.");
  return bytes;
}

}  // namespace hfta::tuner
