#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "search/value.h"
#include "tuner/sweep/yaml/node.h"

// A model that is the user's own code, as far as a sweep file is concerned. tuner/task/own_task.h trains one.
namespace hfta::tuner {

struct ModelCode;
struct ParameterSpec;
struct Sweep;

struct OwnModel {
  enum class Type { kAny, kReal, kInteger };
  // How validation reaches the metrics: as outputs joined from many batches, as the outputs of one batch of all the
  // rows, or computed inside that one batch's step.
  enum class Scoring { kInBatches, kAtOnce, kInStep };

  std::string name;
  std::filesystem::path file;             // Empty if the program that runs the sweep has the code itself.
  std::map<std::string, Type> arguments;  // The parameters that the model or its loss takes.
  std::vector<std::string> required;      // Those with no default.
  bool takes_any = false;                 // Whether it takes other names too.
  bool has_loss = false;                  // If not, it has its task's.
  std::vector<std::string> metrics;       // Without "val_".
  std::vector<std::string> of_loss;       // The arguments that its loss takes.
  std::vector<std::string> needed_by_loss;
  std::string place_of_loss;
  std::vector<std::string> beside_step;  // The arguments that only its optimizer or its data takes.
  bool has_binary_loss = false;          // It takes one number for each row, and a target of 0 or 1.

  // What else the client brings. The parameters that those would have are then the model's own.
  bool has_step = false;  // It gives the loss and the metrics, whose names are known only once it has run.
  bool has_optimizer = false;
  bool has_loader = false;
  bool has_search = false;  // So trials have parameters that the sweep does not list.

  // What tuner/task/own_task.h finds.
  std::string fingerprint;      // Of what the code did when the sweep last ran.
  bool has_fixed_rows = false;  // Whether it works only on a whole training batch.
  Scoring scoring = Scoring::kInBatches;

  std::shared_ptr<const ModelCode> code;  // Null in a sweep that was read from a database.

  [[nodiscard]] bool measures(const std::string& metric) const;  // Such as "val_f1".
};

// Runs the code that `model: FILE:NAME` names, and describes the model. Throws InputError.
using ModelLoader = std::function<OwnModel(const std::filesystem::path& file, const std::string& name)>;

// If the `model` parameter is FILE:NAME, takes it out of the tree and loads it, unless the sweep has its model already.
// The file is relative to `folder`. Throws InputError.
void take_own_model(Node& root, const std::filesystem::path& folder, const ModelLoader& load, Sweep& sweep);

// Whether a trial's parameter comes from the client's own search. Then it means nothing to the tuner.
[[nodiscard]] bool is_suggested(const Sweep& sweep, const std::string& name);

// Whether a parameter is the model's alone, and means nothing to the tuner. Those that every trial has, such as `lr`,
// never are, but for an optimizer's when the user brings one. One such as `alpha` is if the model takes it, unless it
// is in the group `optimizer` or `schedule`.
[[nodiscard]] bool is_own_parameter(const OwnModel& model, const std::string& name);

// The type of such a parameter, or null if its values are typed by their spelling.
[[nodiscard]] const ParameterSpec* own_spec(const OwnModel& model, const std::string& name);

// Throws InputError unless the model takes every parameter that is its alone, and gets all that it needs.
void check_own_parameters(const Node& root, const Sweep& sweep, Remarks& remarks);

// What one trial gives the sweep's model, by the names of its arguments. A dotted name is a path into a dict.
[[nodiscard]] search::Params own_arguments(const Sweep& sweep, const search::Params& params);

// For stored settings, and back.
[[nodiscard]] Node to_node(const OwnModel& model);
[[nodiscard]] OwnModel read_own_model(const Node& node);

}  // namespace hfta::tuner
