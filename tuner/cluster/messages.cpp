#include "tuner/cluster/messages.h"

#include <ATen/ops/from_blob.h>
#include <fmt/format.h>

#include <nlohmann/json.hpp>

namespace hfta::tuner {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

// Raise it with any change to what follows, or to the values of the enums that are written as numbers.
constexpr const char* kProtocol = "1";
constexpr const char* kProtocolKey = "hfta_protocol";
constexpr const char* kBodyTensor = "message";

void write_message(const fs::path& path, const json& body, TensorFile file = {}) {
  std::vector<uint8_t> bytes = json::to_cbor(body);
  file.tensors[kBodyTensor] = at::from_blob(bytes.data(), {std::ssize(bytes)}, at::kByte);
  file.metadata[kProtocolKey] = kProtocol;
  DurableFiles files(path.parent_path());
  add_safetensors(files, path, file);
  files.publish();
}

// Returns `decode(body, file)`.
template <class Decode>
auto read_message(const fs::path& path, const Decode& decode) {
  TensorFile file = read_safetensors(path);
  if (file.metadata[kProtocolKey] != kProtocol || !file.tensors.contains(kBodyTensor)) {
    throw CheckpointError(fmt::format("{}: another version of hfta-tune wrote this file.", path.string()));
  }
  const at::Tensor& body = file.tensors.at(kBodyTensor);
  const auto* bytes = static_cast<const uint8_t*>(body.const_data_ptr());
  const auto refusal = [&](const char* cause) {
    return CheckpointError(fmt::format("{}: this file is not what its name says: {}.", path.string(), cause));
  };
  try {
    return decode(json::from_cbor(bytes, bytes + body.nbytes()), file);
  } catch (const json::exception& error) {
    throw refusal(error.what());
  } catch (const std::out_of_range&) {
    throw refusal("it has an impossible value");
  }
}

// The library would cast a real of any size.
template <class Type = int64_t>
Type whole(const json& value) {
  if (!value.is_number_integer()) throw std::out_of_range("not whole");
  return static_cast<Type>(value.get<int64_t>());
}

template <class Type>
json or_null(const std::optional<Type>& value) {
  return value ? json(*value) : json();
}

template <class Type>
std::optional<Type> unless_null(const json& value) {
  return value.is_null() ? std::nullopt : std::optional(value.get<Type>());
}

json encode(const search::Value& value) {
  if (const auto* flag = std::get_if<bool>(&value)) return *flag;
  if (const auto* integer = std::get_if<int64_t>(&value)) return *integer;
  if (const auto* real = std::get_if<double>(&value)) return *real;
  if (const auto* text = std::get_if<std::string>(&value)) return *text;
  if (const auto* composite = std::get_if<search::Composite>(&value)) return json::array({composite->json});
  return nullptr;
}

search::Value decode_value(const json& value) {
  if (value.is_boolean()) return value.get<bool>();
  if (value.is_number_integer()) return value.get<int64_t>();
  if (value.is_number_float()) return value.get<double>();
  if (value.is_string()) return value.get<std::string>();
  if (value.is_array()) return search::Composite{value.at(0).get<std::string>()};
  return {};
}

json encode(const storage::Member& member, const storage::Run& run) {
  return {{"trial", member.trial}, {"run", member.run},  {"until", member.epochs},       {"state", run.state},
          {"curves", run.curves},  {"steps", run.steps}, {"checkpoint", run.checkpoint}, {"failure", run.failure}};
}

storage::Member decode_member(const json& entry) {
  return {whole(entry.at("trial")), whole(entry.at("run")), whole(entry.at("until"))};
}

storage::Run decode_run(const json& entry) {
  storage::Run run{.state = whole<search::State>(entry.at("state")),
                   .steps = whole(entry.at("steps")),
                   .checkpoint = entry.at("checkpoint"),
                   .failure = entry.at("failure")};
  entry.at("curves").get_to(run.curves);
  return run;
}

// An update's tensors have its index before their names.
Snapshot snapshot_at(const TensorFile& file, size_t index) {
  const std::string prefix = fmt::format("{}/", index);
  TensorFile own;
  for (auto entry = file.tensors.lower_bound(prefix); entry != file.tensors.end(); ++entry) {
    if (!entry->first.starts_with(prefix)) break;
    own.tensors[entry->first.substr(prefix.size())] = entry->second;
  }
  return to_snapshot(own);
}

}  // namespace

void write_setup(const fs::path& path, const Setup& setup) {
  write_message(path, {{"build", setup.build},
                       {"settings", setup.settings},
                       {"data_fingerprint", setup.data_fingerprint},
                       {"kernels", setup.kernels},
                       {"devices", setup.devices},
                       {"host_memory", setup.host_memory},
                       {"gpu_memory", or_null(setup.gpu_memory)},
                       {"hang_seconds", setup.hang_seconds}});
}

Setup read_setup(const fs::path& path) {
  return read_message(path, [](const json& body, const TensorFile&) {
    return Setup{
        .build = body.at("build"),
        .settings = body.at("settings"),
        .data_fingerprint = body.at("data_fingerprint"),
        .kernels = body.at("kernels"),
        .devices = body.at("devices").get<std::vector<std::string>>(),
        .host_memory = whole(body.at("host_memory")),
        .gpu_memory = body.at("gpu_memory").is_null() ? std::nullopt : std::optional(whole(body.at("gpu_memory"))),
        .hang_seconds = body.at("hang_seconds")};
  });
}

void write_job(const fs::path& path, const Job& job) {
  json slots = json::array();
  for (size_t index = 0; const JobSlot& slot : job.slots) {
    json& entry = slots.emplace_back(encode(slot.member, slot.run));
    entry["max_epochs"] = slot.max_epochs;
    json& params = entry["params"] = json::object();
    for (const auto& [name, value] : job.params.at(index++)) params[name] = encode(value);
  }
  write_message(path, {{"array", job.array},
                       {"backend", job.backend},
                       {"slots", std::move(slots)},
                       {"metric", job.objective.metric},
                       {"goal", job.objective.goal},
                       {"best_epoch", job.objective.best_epoch}});
}

Job read_job(const fs::path& path) {
  return read_message(path, [](const json& body, const TensorFile&) {
    Job job{.array = whole(body.at("array")),
            .backend = body.at("backend"),
            .objective = {.metric = body.at("metric"),
                          .goal = whole<search::Goal>(body.at("goal")),
                          .best_epoch = body.at("best_epoch")}};
    for (const json& entry : body.at("slots")) {
      job.slots.push_back({decode_member(entry), decode_run(entry), whole(entry.at("max_epochs"))});
      search::Params& params = job.params.emplace_back();
      for (const auto& param : entry.at("params").items()) params[param.key()] = decode_value(param.value());
    }
    return job;
  });
}

void write_report(const fs::path& path, const WorkerReport& sent) {
  const Report& report = sent.report;
  TensorFile file;
  json updates = json::array();
  for (const RunUpdate& update : report.updates) {
    const std::string prefix = fmt::format("{}/", updates.size());
    updates.emplace_back(encode(update.member, update.run))["has_snapshot"] = update.snapshot.has_value();
    if (!update.snapshot) continue;
    for (auto& [name, tensor] : to_file(*update.snapshot).tensors) file.tensors[prefix + name] = std::move(tensor);
  }
  json usage;
  if (report.usage) {
    usage = {{"throughput", or_null(report.usage->throughput)},
             {"peak_bytes", report.usage->peak_bytes},
             {"utilisation", or_null(report.usage->utilisation)}};
  }
  write_message(path,
                {{"array", report.array},
                 {"kind", report.kind},
                 {"updates", std::move(updates)},
                 {"notice", report.notice},
                 {"failure", report.failure},
                 {"fatal", report.fatal},
                 {"usage", std::move(usage)},
                 {"epochs", sent.epochs},
                 {"training_seconds", sent.training_seconds}},
                std::move(file));
}

WorkerReport read_report(const fs::path& path) {
  return read_message(path, [](const json& body, const TensorFile& file) {
    Report report{.array = whole(body.at("array")),
                  .kind = whole<Report::Kind>(body.at("kind")),
                  .notice = body.at("notice"),
                  .failure = body.at("failure"),
                  .fatal = body.at("fatal")};
    for (const json& entry : body.at("updates")) {
      RunUpdate update{.member = decode_member(entry), .run = decode_run(entry)};
      if (entry.at("has_snapshot").get<bool>()) update.snapshot = snapshot_at(file, report.updates.size());
      report.updates.push_back(std::move(update));
    }
    if (const json& usage = body.at("usage"); !usage.is_null()) {
      report.usage = {.throughput = unless_null<double>(usage.at("throughput")),
                      .peak_bytes = whole(usage.at("peak_bytes")),
                      .utilisation = unless_null<double>(usage.at("utilisation"))};
    }
    return WorkerReport{std::move(report), whole(body.at("epochs")), body.at("training_seconds")};
  });
}

}  // namespace hfta::tuner
