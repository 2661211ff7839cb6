#include "tuner/data/image/array_layout.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <map>

namespace hfta::tuner {
namespace {

const std::map<char, c10::ScalarType> kIdxTypes = {{0x08, c10::kByte}, {0x09, c10::kChar},  {0x0b, c10::kShort},
                                                   {0x0c, c10::kInt},  {0x0d, c10::kFloat}, {0x0e, c10::kDouble}};

const std::map<std::string_view, c10::ScalarType> kNpyTypes = {
    {"b1", c10::kBool},   {"i1", c10::kChar}, {"i2", c10::kShort},  {"i4", c10::kInt},
    {"i8", c10::kLong},   {"u1", c10::kByte}, {"u2", c10::kUInt16}, {"u4", c10::kUInt32},
    {"u8", c10::kUInt64}, {"f2", c10::kHalf}, {"f4", c10::kFloat},  {"f8", c10::kDouble}};

const std::map<char, std::string_view> kOtherNpyKinds = {{'O', "Python objects, as a ragged array does"},
                                                         {'U', "text"},
                                                         {'S', "text"},
                                                         {'c', "complex numbers"},
                                                         {'M', "dates"},
                                                         {'m', "durations"},
                                                         {'f', "long doubles"}};

// The Python dictionary at the start of a .npy file: {'descr': '<f4', 'fortran_order': False, 'shape': (3, 4), }
class NpyHeader {
 public:
  NpyHeader(const SharedBytes& file, std::string_view text) : file_(file), text_(text) {
    std::erase_if(text_, [](char c) { return c == ' ' || c == '\t' || c == '\n'; });
    std::ranges::replace(text_, '"', '\'');
  }

  void read_type(ArrayLayout& layout) const {
    if (value_of("descr").starts_with('[')) refuse("records with named fields");
    std::string_view code = between(value_of("descr"), '\'', '\'');
    layout.big_endian = code.starts_with('>');
    if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
    if (!kNpyTypes.contains(code)) {
      if (code.empty()) damaged();
      const auto kind = kOtherNpyKinds.find(code.front());
      refuse(kind == kOtherNpyKinds.end() ? fmt::format("elements of type {:?}", code) : std::string(kind->second));
    }
    layout.type = kNpyTypes.at(code);
  }

  [[nodiscard]] bool column_major() const {
    const std::string_view order = value_of("fortran_order");
    if (!order.starts_with("True") && !order.starts_with("False")) damaged();
    return order.starts_with("True");
  }

  [[nodiscard]] std::vector<int64_t> shape() const {
    std::vector<int64_t> sizes;
    for (std::string_view rest = between(value_of("shape"), '(', ')'); !rest.empty();) {
      const auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), sizes.emplace_back());
      if (error != std::errc() || sizes.back() < 0) damaged();
      rest.remove_prefix(end - rest.data());
      if (rest.starts_with('L')) rest.remove_prefix(1);  // Python 2 wrote 3L.
      if (rest.starts_with(',')) rest.remove_prefix(1);
    }
    return sizes;
  }

 private:
  [[noreturn]] void damaged() const { file_.fail("its NumPy header is damaged.\nCopy or save it again."); }

  [[noreturn]] void refuse(std::string_view what) const {
    file_.fail(fmt::format("the array holds {}.\nSave one of plain numbers, such as float32 or int64.", what));
  }

  // With all that follows it.
  [[nodiscard]] std::string_view value_of(std::string_view key) const {
    const std::string quoted = fmt::format("'{}':", key);
    const size_t place = text_.find(quoted);
    if (place == std::string::npos) damaged();
    return std::string_view(text_).substr(place + quoted.size());
  }

  [[nodiscard]] std::string_view between(std::string_view value, char first, char last) const {
    const size_t end = value.find(last, 1);
    if (!value.starts_with(first) || end == std::string_view::npos) damaged();
    return value.substr(1, end - 1);
  }

  const SharedBytes& file_;
  std::string text_;
};

}  // namespace

bool is_idx(const SharedBytes& file) {
  const std::string_view head = file.view;
  return head.size() >= 4 && head[0] == 0 && head[1] == 0 && kIdxTypes.contains(head[2]) && head[3] != 0;
}

bool is_npy(const SharedBytes& file) { return file.view.starts_with("\x93NUMPY"); }

ArrayLayout idx_layout(const SharedBytes& file) {
  const uint64_t axes = file.big_endian(3, 1);
  ArrayLayout layout = {.offset = 4 + 4 * axes, .type = kIdxTypes.at(file.view[2]), .big_endian = true};
  for (uint64_t axis = 0; axis < axes; ++axis) {
    layout.shape.push_back(static_cast<int64_t>(file.big_endian(4 + 4 * axis, 4)));
  }
  return layout;
}

ArrayLayout npy_layout(const SharedBytes& file) {
  const uint64_t version = file.little_endian(6, 1);
  if (version < 1 || version > 3) {
    file.fail(fmt::format("it has version {} of NumPy's format, and 1 to 3 are known.\nSave it again.", version));
  }
  const uint64_t start = version == 1 ? 10 : 12;
  const std::string_view text = file.slice(start, file.little_endian(8, start - 8));
  const NpyHeader header(file, text);
  ArrayLayout layout = {.offset = start + text.size()};
  header.read_type(layout);
  layout.shape = header.shape();
  layout.column_major = header.column_major();
  return layout;
}

}  // namespace hfta::tuner
