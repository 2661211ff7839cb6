#pragma once

#include "tuner/data/table/values.h"

// What a column's name and values show it to be.
namespace hfta::tuner {

// Whether it has a different whole number in each row, under a name such as `id` or `user_id`.
[[nodiscard]] bool is_named_identifier(const Column& column, bool has_header);

// Whether it has a different whole number in each row, and those were handed out and not measured: they lie too close
// together to have missed each other by chance, or they rise through the file and are all of one length.
[[nodiscard]] bool has_values_of_identifier(const Column& column);

// Whether its numbers are names: digits that leading zeros pad to one length, or whole numbers under a name like `zip`.
[[nodiscard]] bool holds_codes(const TextColumn& text);

// Whether the rows follow its dates, forwards or backwards, perhaps in one run for each shop or patient.
[[nodiscard]] bool is_in_time_order(const Column& column);

}  // namespace hfta::tuner
