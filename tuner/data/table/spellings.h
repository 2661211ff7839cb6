#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "tuner/data/table/values.h"

// Several spellings of one category.
namespace hfta::tuner {

// A form in which texts that differ only in letter case and in runs of spaces are equal.
[[nodiscard]] std::string plain_spelling(std::string_view text);

// For yes, y, true, t, 1 and their opposites, in any letter case.
[[nodiscard]] std::optional<bool> truth_of(std::string_view text);

// Whether every cell with a value is a truth, both occur, and some are whole words.
[[nodiscard]] bool holds_truths(const Cells& cells);

// Makes one category of those with one plain spelling or, in a column of truths, with one truth. It takes the most
// common spelling. They end in the order of their plain spellings, with false before true.
void merge_spellings(Table& table, const TextColumn& text, Column& column);

// Adds a notice for categories that are probably typos of others. They are not merged, since they may really differ.
void note_misspellings(Table& table, const TextColumn& text, const Column& column);

}  // namespace hfta::tuner
