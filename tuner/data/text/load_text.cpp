#include "tuner/data/text/load_text.h"

#include <ATen/ops/where.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

#include "tuner/base/error.h"
#include "tuner/base/text.h"
#include "tuner/data/core/staging.h"
#include "tuner/data/text/vocabulary.h"
#include "tuner/sweep/words.h"

namespace hfta::tuner {
namespace {

constexpr int64_t kTokensScoredAtOnce = 1024;
constexpr int64_t kNoLabel = -100;

enum TextPart : size_t { kTrainingText, kValidationText, kTestText };
using Texts = std::array<std::string, 3>;

int64_t count_tokens(std::string_view text, Tokens kind) {
  int64_t count = 0;
  while (!take_token(text, kind).empty()) ++count;
  return count;
}

// Takes the last `count` tokens off the text.
std::string cut_tail(std::string& text, int64_t count, Tokens kind) {
  std::string_view rest = text;
  for (int64_t kept = count_tokens(text, kind) - count; kept > 0; --kept) (void)take_token(rest, kind);
  std::string tail(rest);
  text.resize(text.size() - tail.size());
  return tail;
}

Texts read_texts(const DataSettings& settings) {
  Texts texts = {read_data_text(settings.path, settings.encoding)};
  const auto total = static_cast<double>(count_tokens(texts[kTrainingText], settings.tokens));
  const auto part = [&](const std::filesystem::path& file, double share) {
    if (!file.empty()) return read_data_text(settings.locate(file), settings.encoding);
    return share > 0 ? cut_tail(texts[kTrainingText], std::llround(share * total), settings.tokens) : "";
  };
  texts[kTestText] = part(settings.test_path, settings.test);
  texts[kValidationText] = part(settings.validation_path, settings.validation);
  return texts;
}

// Every row has as many, so that a batch's mean is a mean per token.
int64_t masks_per_row(int64_t context) { return std::max<int64_t>(1, (context * 15 + 50) / 100); }

Batch with_next_tokens(const at::Tensor& tokens, const at::Tensor& next, const Draws& /*draws*/) {
  return {tokens.to(at::kLong).contiguous(), next.to(at::kLong).contiguous()};
}

// As in BERT, 80% of the chosen tokens become the mask, 10% become any token, and 10% stay.
Batch with_masks(int64_t vocabulary, const at::Tensor& stored, const Draws& draws) {
  constexpr int64_t kNotChosen = -2;
  constexpr int64_t kStays = -1;
  const int64_t context = stored.size(1);
  std::vector<int64_t> changes(stored.numel(), kNotChosen);
  std::vector<int64_t> places(context);
  for (int64_t row = 0; row < stored.size(0); ++row) {
    search::Random random(draws.key(row));
    const auto below = [&](int64_t count) {
      return static_cast<int64_t>(random.uniform() * static_cast<double>(count));
    };
    std::iota(places.begin(), places.end(), row * context);
    for (int64_t i = 0; i < masks_per_row(context); ++i) {
      std::swap(places[i], places[i + below(context - i)]);
      const int64_t tenth = below(10);
      changes[places[i]] = tenth < 8 ? Vocabulary::kMask : kStays;
      if (tenth == 8) changes[places[i]] = Vocabulary::kFirstOfText + below(vocabulary - Vocabulary::kFirstOfText);
    }
  }
  const at::Tensor change = send_to(stored.device(), changes).view(stored.sizes());
  const at::Tensor tokens = stored.to(at::kLong).contiguous();
  return {at::where(change.ge(0), change, tokens), tokens.masked_fill(change.eq(kNotChosen), kNoLabel)};
}

// Rows follow one another through the text, and its last few tokens fill none.
Rows rows_of_text(const at::Tensor& tokens, const DataSettings& settings, int64_t vocabulary) {
  const int64_t context = settings.context;
  if (tokens.numel() == 0) return {.features = tokens, .targets = tokens};
  const int64_t ahead = settings.use == DataUse::kNextToken ? 1 : 0;
  const at::Tensor windows = tokens.unfold(0, context + ahead, context);
  Rows rows{.features = windows.narrow(1, 0, context),
            .targets = windows.narrow(1, ahead, context),
            .prepare = with_next_tokens,
            .scored_at_once = std::max<int64_t>(1, kTokensScoredAtOnce / context)};
  if (settings.use == DataUse::kMaskedTokens) {
    rows.prepare = [vocabulary](const at::Tensor& stored, const at::Tensor& /*same*/, const Draws& draws) {
      return with_masks(vocabulary, stored, draws);
    };
  }
  return rows;
}

}  // namespace

LoadedData load_text(const DataSettings& settings) {
  const Texts texts = read_texts(settings);
  const Vocabulary vocabulary(texts[kTrainingText], settings.tokens);
  const int64_t size = std::ssize(vocabulary.tokens());
  const std::string& unit = word_for(settings.tokens, kTokenWords);
  const bool masks = settings.use == DataUse::kMaskedTokens;
  LoadedData loaded{.shape = {.row = {settings.context}, .outputs = size},
                    .has_test = settings.test > 0 || !settings.test_path.empty(),
                    .folds_share_host_memory = true};
  if (masks) {
    loaded.shape.labelled_share =
        static_cast<double>(masks_per_row(settings.context)) / static_cast<double>(settings.context);
  }

  const std::array<std::string_view, 3> names = {"training", "validation", "test"};
  std::array<at::Tensor, 3> parts;
  uint64_t hash = 0;
  for (size_t part = 0; part < parts.size(); ++part) {
    const std::vector<int32_t> numbers = vocabulary.encode(texts[part]);
    if (std::ssize(numbers) <= settings.context && (part != kTestText || loaded.has_test)) {
      throw InputError(
          fmt::format("{}the {} text of {} has {} {}, which is too few for rows of {}.\n"
                      "Add text, or lower `context` under `data`.",
                      settings.at(), names[part], settings.path.string(), numbers.size(), unit, settings.context));
    }
    if (const auto unknown = std::ranges::count(numbers, Vocabulary::kUnknown); unknown > 0 && part != kTrainingText) {
      loaded.notices.push_back(
          fmt::format("{} of the {} {} {} are not in the vocabulary, and count as one unknown token.", unknown,
                      numbers.size(), names[part], unit));
    }
    hash = search::derive(hash, numbers.size());
    for (const int32_t number : numbers) hash = search::derive(hash, number);
    parts[part] = send_to(c10::kCPU, numbers);
    loaded.bytes += static_cast<int64_t>(parts[part].nbytes());
  }
  if (size < Vocabulary::kFirstOfText + 2) {
    throw InputError(
        fmt::format("{}: fewer than two different {} recur in the training text.\n"
                    "Add text or, if it has no spaces, set `tokens: characters` under `data`.",
                    settings.path.string(), unit));
  }
  loaded.fingerprint = fmt::format("{:016x}", hash);
  loaded.description = fmt::format("{}: text by {}, with a vocabulary of {}; {} to train, {} to validate{}",
                                   settings.path.filename().string(), unit, size, parts[kTrainingText].numel(),
                                   parts[kValidationText].numel(),
                                   loaded.has_test ? fmt::format(", {} to test", parts[kTestText].numel()) : "");

  const nlohmann::ordered_json json = {{"task", masks ? "masked_tokens" : "next_token"},
                                       {"target", {{"classes", vocabulary.tokens()}}},
                                       {"input", {{"shape", loaded.shape.row}, {"tokens", unit}}}};
  loaded.fold = [parts, settings, size, preprocessing = json.dump()](int64_t /*index*/, c10::Device device) {
    const auto rows = [&](TextPart part) { return rows_of_text(parts[part].to(device), settings, size); };
    return Fold{.train = rows(kTrainingText),
                .validation = rows(kValidationText),
                .test = rows(kTestText),
                .preprocessing = preprocessing};
  };
  return loaded;
}

}  // namespace hfta::tuner
