#pragma once

#include <filesystem>
#include <string>

#include "storage/database.h"
#include "tuner/data/dataset.h"
#include "tuner/sweep/sweep.h"

// Between a sweep as its file gives it and the sweep as the database holds it.
namespace hfta::tuner {

// Fills in what `record` says of the settings and of where the data is.
void record_settings(storage::Sweep& record, const Sweep& sweep, const storage::Database& database);

// The record of a sweep that has not run yet.
[[nodiscard]] storage::Sweep new_record(const Sweep& sweep, const Dataset& dataset, const storage::Database& database);

// Reads the data of a stored sweep, from beside the database or else from where it last was, and sets `data.path` to
// that place. A file with the contents that the sweep ran on is preferred. Throws InputError if there is no file.
[[nodiscard]] Dataset find_data(DataSettings& data, const storage::Sweep& record, const storage::Database& database);

// A stored sweep that took an array's labels for classes, which do not look like them, goes on doing so.
void keep_stored_classes(DataSettings& data, const storage::Sweep& record);

// That, and one that took its dates for text goes on doing so, unless `sweep` says how to read them. Call it before
// the data is read. It changes nothing if the database is missing or cannot be read.
void keep_stored_reading(Sweep& sweep, const std::filesystem::path& database);

// What the user has allowed to change. The code of a model changes with no word from them, so that comes apart.
enum class Allowance { kNothing, kExtensions, kExtensionsAndCode };

// The settings with which a stored sweep goes on, now that the user has asked for `wanted`. Says what changes, and
// marks an extended sweep as unfinished. Throws InputError, naming each field, if the stored trials would no longer
// be comparable with new ones, or if the sweep would change in a way that is not allowed.
[[nodiscard]] Sweep reconcile(storage::Sweep& record, const Sweep& wanted, const Dataset& dataset, Allowance allowance,
                              const std::string& database_name);

}  // namespace hfta::tuner
