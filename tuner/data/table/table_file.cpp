#include "tuner/data/table/table_file.h"

#include <fmt/format.h>

#include <limits>
#include <regex>

#include "tuner/base/child.h"
#include "tuner/base/error.h"
#include "tuner/base/text.h"

extern "C" const char hfta_convert_py[];  // NOLINT(readability-identifier-naming): cmake/Report.cmake defines it.

namespace hfta::tuner {
namespace {

std::string convert(std::string_view bytes, const std::string& name, const std::vector<std::string>& arguments) {
  const AnonymousFile in, out, err;
  in.append(bytes);
  // Python would import from the current folder, which may hold anything.
  constexpr const char* kStart = "import sys; sys.path[:] = filter(None, sys.path); exec(sys.argv.pop(1))";
  std::vector<std::string> words = {python_program, "-c", kStart, hfta_convert_py, std::to_string(in.descriptor())};
  words.insert(words.end(), arguments.begin(), arguments.end());
  Child child(words, {.out = out.descriptor(), .err = err.descriptor(), .kept = in.descriptor()});
  wait_until([&] { return child.has_ended(); }, std::numeric_limits<double>::infinity());
  if (child.succeeded()) return out.contents();
  std::string cause = err.contents();
  if (cause.ends_with('\n')) cause.pop_back();
  throw InputError(fmt::format("{}: {}", name, cause.empty() ? "its converter " + child.ending() + "." : cause));
}

// Text in which a table's separators would be found by chance. Null for any other.
const char* other_text_format(std::string_view text) {
  static const std::vector<std::pair<std::regex, const char*>> kFormats = {
      {std::regex(R"(^\s*(\[\s*)?\{\s*"[^"]*"\s*:|^\s*\[\s*\[)"), "JSON"},
      {std::regex(R"(^\s*<(\?xml|!doctype|html|table))", std::regex::icase), "XML or HTML"},
      {std::regex(R"((^|\n)@relation\s)", std::regex::icase), "ARFF"}};
  const std::string start(text.substr(0, 2000));
  for (const auto& [pattern, name] : kFormats) {
    if (std::regex_search(start, pattern)) return name;
  }
  return nullptr;
}

}  // namespace

std::string read_table_text(DataSettings& settings) {
  const std::string name = settings.path.string();
  const auto refuse = [&](std::string_view format) {
    return InputError(fmt::format("{}: this is {}, which cannot be read as a table.\nSave it as CSV, Parquet or xlsx.",
                                  name, format));
  };
  std::string bytes = read_bytes(settings.path, kTextFileLimit);
  if (bytes.starts_with(kGzipMagic)) bytes = gunzip(bytes, name, kTextFileLimit);
  const auto is_zip_with = [&](std::string_view part) {
    return bytes.starts_with("PK\x03\x04") && bytes.find(part) != std::string::npos;
  };
  if (is_zip_with("opendocument.spreadsheet")) throw refuse("an OpenDocument spreadsheet");
  if (is_zip_with("xl/workbook.bin")) throw refuse("a binary Excel workbook");
  const bool is_parquet = bytes.starts_with("PAR1\x15") || (bytes.starts_with("PAR1") && bytes.ends_with("PAR1"));
  settings.is_converted = is_parquet || is_zip_with("xl/work");
  if (settings.is_converted) {
    const uint64_t most = std::min<uint64_t>(kTextFileLimit.bytes, settings.memory);
    if (is_parquet && !settings.header) settings.header = true;
    return convert(bytes, name,
                   {"read", is_parquet ? ".parquet" : ".xlsx", std::to_string(most), settings.sheet.value_or("")});
  }
  std::string text = decode_text(std::move(bytes), name, kTextFileLimit, settings.encoding);
  if (const char* format = other_text_format(text)) throw refuse(format);
  return text;
}

std::string convert_rows(std::string_view json, const std::string& type, const std::string& name) {
  return convert(json, name, {"write", type});
}

}  // namespace hfta::tuner
