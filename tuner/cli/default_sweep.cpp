#include "tuner/cli/default_sweep.h"

#include <fmt/format.h>

#include "tuner/base/bytes.h"
#include "tuner/base/console.h"
#include "tuner/base/durable_files.h"
#include "tuner/base/encoding.h"
#include "tuner/base/error.h"
#include "tuner/report/output.h"
#include "tuner/sweep/file_names.h"
#include "tuner/sweep/starter.h"
#include "tuner/train/machine.h"

namespace hfta::tuner {
namespace {

namespace fs = std::filesystem;

Starter starter_for(const fs::path& table, const RunFlags& flags) {
  std::error_code unreadable;
  if (!fs::exists(table, unreadable)) (void)read_bytes(table);  // Which says where it was looked for.
  if (fs::is_other(table, unreadable)) {
    fail(table.string(), "this is a pipe or a device, and the table is read more than once.", "Save it as a file.");
  }
  return {table, all_overrides(flags)};
}

Dataset read_starter_data(const Starter& starter, const RunFlags& flags) {
  DataSettings data = starter.data();
  data.memory = memory_to_read(flags.options);
  try {
    return Dataset(data);
  } catch (const InputError& error) {
    const std::string message = error.what();
    if (message.find('`') == std::string::npos) throw;  // It names no key.
    throw InputError(message + "\nWith no sweep file, set a key of `data` with --set data.KEY=VALUE.");
  }
}

Sweep parse_starter(const std::string& text, const RunFlags& flags) {
  try {
    return parse_sweep(text, kStarterName, all_overrides(flags), flags.load_model);
  } catch (const InputError& error) {
    const std::string message = error.what();
    if (!message.starts_with(kStarterName)) throw;
    throw InputError(message + "\nThat line is in the file that `hfta-tune init` writes for this table to edit.");
  }
}

TableOutline outline_of(const Dataset& dataset) {
  const Fold fold = dataset.fold(dataset.folds() - 1);  // In order, only the last has every row.
  return {.rows = fold.train.size() + fold.validation.size() + fold.test.size(), .task = dataset.task()};
}

void check_init_output(const fs::path& output, bool force) {
  const std::string name = output.string();
  check_file_name(output);
  if (!fs::exists(fs::symlink_status(output))) return;
  // Not even --force replaces what may be the table or the database.
  if (!is_named_as_sweep(output)) fail(name, "this file exists, and was left as it is.", "Name a .yaml file.");
  if (!force) {
    fail(name, "this file exists, and was left as it is.", "Name another with --output, or replace it with --force.");
  }
}

}  // namespace

std::vector<std::string> all_overrides(const RunFlags& flags) {
  std::vector<std::string> overrides = flags.overrides;
  if (flags.target) overrides.push_back(target_override(*flags.target));
  return overrides;
}

bool is_table_argument(const fs::path& file, const RunFlags& flags) {
  return is_named_as_table(file) || (flags.target && !is_named_as_sweep(file));
}

Sweep default_sweep(const fs::path& table, const RunFlags& flags) {
  const Starter starter = starter_for(table, flags);
  const std::string text = starter.text(outline_of(read_starter_data(starter, flags)));
  Sweep sweep = parse_starter(text, flags);
  sweep.notices.insert(sweep.notices.begin(),
                       fmt::format("{}: this is a table, so it gets the default sweep. `hfta-tune init` writes that as "
                                   "a file to edit.",
                                   table.string()));
  return sweep;
}

void init_command(const fs::path& table, const RunFlags& flags, const InitFlags& init) {
  if (is_named_as_sweep(table)) {
    fail(table.string(), "init takes a table, not a sweep file.",
         "Write it like `hfta-tune init data.csv --target COLUMN --output sweep.yaml`.");
  }
  for (const std::string& override : flags.overrides) {
    if (is_data_override(override)) continue;
    fail("--set " + override, "init sets only keys of `data`.", "Change the others in the file that it writes.");
  }
  const Starter starter = starter_for(table, flags);
  const fs::path output = init.output.value_or(plain_stem(table) + ".yaml");
  if (output != "-") check_init_output(output, init.force);
  const Dataset dataset = read_starter_data(starter, flags);
  const std::string text = starter.text(outline_of(dataset), output.parent_path());
  if (valid_utf8_length(text) < text.size()) {
    fail(table.string(), "a sweep file cannot hold a name that is not in UTF-8.", "Rename the file or the column.");
  }
  (void)parse_sweep(text, kStarterName);  // The overrides may be at odds with the defaults.
  for (const std::string& notice : dataset.notices()) say("note: " + notice);
  for (const std::string& warning : dataset.warnings()) say("warning: " + warning);
  if (output == "-") return print_output(text);
  write_durably(fs::weakly_canonical(fs::absolute(output)), text);
  say(fmt::format("Wrote {}. Edit it, check it with `hfta-tune plan`, and start it with `hfta-tune run`.",
                  output.string()));
}

}  // namespace hfta::tuner
