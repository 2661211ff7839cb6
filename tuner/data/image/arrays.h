#pragma once

#include <ATen/core/Tensor.h>

#include <filesystem>
#include <string>
#include <vector>

#include "tuner/data/image/zip_archive.h"

// Readers of binary data sets. A file is known by its contents, whatever its name, and may be gzipped. Tensors are on
// the CPU, in the file's own type, and need not be contiguous. Those of a large plain file share its memory-mapped
// pages, so nobody may rewrite the file while they live; writing to a tensor never changes the file.
// Each function throws InputError, starting with the path, for a file that is missing, cut short or of another format.
namespace hfta::tuner {

// What a path seems to be, from its first bytes and its name. kArray is for `read_array`, and kArchive for NpzFile.
// A missing file is kOther, and so is a pipe, of which nothing is read. Never throws.
enum class FileKind { kFolder, kArray, kArchive, kCifar, kImage, kTable, kText, kOther };
[[nodiscard]] FileKind kind_of_file(const std::filesystem::path& path);

[[nodiscard]] bool is_idx(const SharedBytes& file);
[[nodiscard]] bool is_npy(const SharedBytes& file);

// The array of a NumPy .npy file, or of an IDX file such as MNIST's.
[[nodiscard]] at::Tensor read_array(const std::filesystem::path& path);

// A NumPy .npz file, compressed or not. Only the arrays that are read need to hold numbers.
class NpzFile {
 public:
  explicit NpzFile(const std::filesystem::path& path);

  // As NumPy gives them, in the file's order.
  [[nodiscard]] std::vector<std::string> names() const;
  [[nodiscard]] at::Tensor read(const std::string& name) const;

 private:
  SharedBytes file_;
  ZipArchive archive_;
};

struct CifarBatch {
  at::Tensor images;  // [rows, 3, 32, 32] of uint8: red, green and blue.
  at::Tensor labels;  // [rows] of int64. For CIFAR-100, the fine ones.
  int64_t classes = 0;
};

// One file of the binary version of CIFAR-10 or CIFAR-100. It has no header, so one cut between two images reads well.
[[nodiscard]] CifarBatch read_cifar(const std::filesystem::path& path);

}  // namespace hfta::tuner
