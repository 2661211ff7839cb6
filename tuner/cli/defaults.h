#pragma once

namespace hfta::tuner {

// Every command's `--db`.
inline constexpr const char* kDefaultDatabase = "hfta-tune.db";

}  // namespace hfta::tuner
