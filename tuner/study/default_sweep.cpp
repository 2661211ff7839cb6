#include "tuner/study/default_sweep.h"

#include <fmt/format.h>

#include "common/spelling.h"
#include "storage/database.h"
#include "tuner/base/bytes.h"
#include "tuner/base/console.h"
#include "tuner/base/durable_files.h"
#include "tuner/base/error.h"
#include "tuner/base/text.h"
#include "tuner/report/output.h"
#include "tuner/study/startup.h"
#include "tuner/sweep/default_file.h"
#include "tuner/sweep/file_names.h"

namespace hfta::tuner {
namespace {

namespace fs = std::filesystem;

DefaultFile default_file_for(const fs::path& table, const StudyOptions& options) {
  std::error_code unreadable;
  if (!fs::exists(table, unreadable)) (void)read_bytes(table);  // Which says where it was looked for.
  if (fs::is_other(table, unreadable)) {
    fail(table.string(), "this is a pipe or a device, and the table is read more than once.", "Save it as a file.");
  }
  return {table, all_overrides(options)};
}

Dataset read_table_of(const DefaultFile& default_file, const StudyOptions& options) {
  DataSettings data = default_file.data();
  data.memory = memory_to_read(options.run);
  try {
    return Dataset(data);
  } catch (const InputError& error) {
    const std::string message = error.what();
    if (message.find('`') == std::string::npos) throw;  // It names no key.
    throw InputError(message + "\nWith no sweep file, set a key of `data` with " + spelling.override("data.KEY=VALUE") +
                     ".");
  }
}

Sweep parse_default_file(const std::string& text, const StudyOptions& options) {
  try {
    return parse_sweep(text, kDefaultFileName, all_overrides(options), options.load_model);
  } catch (const InputError& error) {
    const std::string message = error.what();
    if (!message.starts_with(kDefaultFileName)) throw;
    throw InputError(message + "\nThat line is in the file that " + spelling.command("init") +
                     " writes for this table to edit.");
  }
}

TableOutline outline_of(const Dataset& dataset) {
  const Fold fold = dataset.fold(dataset.folds() - 1);  // With folds in time order, only the last has every row.
  TableOutline outline{.rows = fold.train.size() + fold.validation.size() + fold.test.size(),
                       .task = dataset.task(),
                       .inputs = dataset.inputs(),
                       .outputs = dataset.outputs(),
                       .is_in_order = dataset.is_in_order()};
  for (const TableEncoding::Input& input : fold.encoding->inputs) outline.embedded += input.categories;
  outline.count_bins = [encoding = fold.encoding](int64_t bins, int64_t splits) {
    int64_t count = 0;
    for (const TableEncoding::Input& input : encoding->inputs)
      count += std::max<int64_t>(0, std::ssize(input.edges(bins, splits)) - 1);
    return count;
  };
  constexpr double kLeastSkewness = 0.5;
  outline.is_skewed = outline.task == TaskKind::kRegression &&
                      fold.train.targets.to(at::kDouble).pow(3).mean().item<double>() > kLeastSkewness;
  return outline;
}

// One that began before tables were read as they are now, and so before today's default sweep.
std::optional<storage::Sweep> older_default_sweep(const Sweep& sweep, const StudyOptions& options) {
  if (std::error_code ignored; options.replace || sweep.data->gives_infer || !fs::exists(options.database, ignored))
    return std::nullopt;
  try {
    storage::Sweep record = storage::Database(options.database).sweep(sweep.name);
    if (sweep_from_json(record.settings, record.name).data->infer.empty()) return record;
  } catch (const storage::Error&) {  // NOLINT(bugprone-empty-catch): it has no such sweep, or will be refused later.
  }
  return std::nullopt;
}

void check_init_output(const fs::path& output, bool force) {
  const std::string name = output.string();
  check_file_name(output);
  if (!fs::exists(fs::symlink_status(output))) return;
  constexpr const char* kCause = "this file exists, and was left as it is.";
  // Not even `force` replaces what may be the table or the database.
  if (!is_named_as_sweep(output)) fail(name, kCause, "Name a .yaml file.");
  if (force) return;
  fail(name, kCause,
       fmt::format("Name another with {}, or replace it with {}.", spell("output"), spelling.flag("force")));
}

}  // namespace

std::vector<std::string> all_overrides(const StudyOptions& options) {
  std::vector<std::string> overrides = options.overrides;
  if (options.target) overrides.push_back(target_override(*options.target));
  return overrides;
}

bool is_table(const fs::path& file, const StudyOptions& options) {
  if (is_named_as_table(file) || !options.target) return is_named_as_table(file);
  // A table in JSON is refused as a table, which names its format.
  return !is_named_as_sweep(file) ||
         (file_type(file) == ".json" && read_bytes(file).find("parameters") == std::string::npos);
}

Sweep default_sweep(const fs::path& table, const StudyOptions& options) {
  const DefaultFile default_file = default_file_for(table, options);
  const std::string text = default_file.text(outline_of(read_table_of(default_file, options)));
  Sweep sweep = parse_default_file(text, options);
  if (const std::optional<storage::Sweep> record = older_default_sweep(sweep, options)) {
    const fs::path path = sweep.data->path;
    sweep = sweep_from_json(record->settings, options.database.string(), all_overrides(options));
    sweep.data->path = path;
    return sweep;
  }
  sweep.notices.insert(sweep.notices.begin(),
                       fmt::format("{}: this is a table, so it gets the default sweep. {} writes that as "
                                   "a file to edit.",
                                   table.string(), spelling.command("init")));
  return sweep;
}

void write_default_sweep(const fs::path& table, const StudyOptions& options, const std::optional<std::string>& file,
                         bool force) {
  if (is_named_as_sweep(table)) {
    const std::string example = "init data.csv " + spell("target", "COLUMN") + " " + spell("output", "sweep.yaml");
    fail(table.string(), "init takes a table, not a sweep file.", "Write it like " + spelling.command(example) + ".");
  }
  for (const std::string& override : options.overrides) {
    if (is_data_override(override)) continue;
    fail(spelling.override(override), "init sets only keys of `data`.",
         "Change the others in the file that it writes.");
  }
  const DefaultFile default_file = default_file_for(table, options);
  const fs::path output = file.value_or(plain_stem(table) + ".yaml");
  if (output != "-") check_init_output(output, force);
  const Dataset dataset = read_table_of(default_file, options);
  const std::string text = default_file.text(outline_of(dataset), output.parent_path());
  if (valid_utf8_length(text) < text.size()) {
    fail(table.string(), "a sweep file cannot hold a name that is not in UTF-8.", "Rename the file or the column.");
  }
  (void)parse_sweep(text, kDefaultFileName);  // The overrides may be at odds with the defaults.
  say_remarks(dataset.notices(), dataset.warnings());
  if (output == "-") return print_output(text);
  write_durably(fs::weakly_canonical(fs::absolute(output)), text);
  say(fmt::format("Wrote {}. Edit it, check it with {}, and start it with {}.", output.string(),
                  spelling.command("plan"), spelling.command("run")));
}

}  // namespace hfta::tuner
