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

[[nodiscard]] inline bool moves_data(const std::string& override) { return override.starts_with("data.path="); }

// Reads the data of a stored sweep, from beside the database or else from where it last was, and sets `data.path` to
// that place. A file with the contents that the sweep ran on is preferred. Throws InputError if there is no file.
[[nodiscard]] Dataset find_data(DataSettings& data, const storage::Sweep& record, const storage::Database& database);

// If the stored sweep took an array's labels for classes, keeps that, even if they would now be taken for amounts.
void keep_stored_classes(DataSettings& data, const storage::Sweep& record);

// The same, and if the stored sweep read dates as text, has no encoding or infers nothing, keeps that unless
// `sweep` says otherwise. Call it before the data is read. It changes nothing if the database is missing or cannot be
// read.
void keep_stored_reading(Sweep& sweep, const std::filesystem::path& database);

// What the user has allowed to change in a stored sweep. An override allows its own change, but not edited code.
enum class AllowedChanges { kNothing, kExtensions, kExtensionsAndCode };

// The settings with which a stored sweep goes on, now that the user has asked for `wanted`. Says what changes, and
// marks an extended sweep as unfinished. Throws InputError, naming each field, if the stored trials would no longer
// be comparable with new ones, or if the sweep would change in a way that is not allowed.
[[nodiscard]] Sweep reconcile(storage::Sweep& record, const Sweep& wanted, const Dataset& dataset,
                              AllowedChanges allowed, const std::string& database_name);

}  // namespace hfta::tuner
