#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

// The entry points of fuzzing: `./dev fuzz` drives them with libFuzzer, and the tests with the files in inputs/.
namespace hfta::fuzz {

// Reads any bytes as a user's input. It throws InputError or CheckpointError to refuse them, and anything else for a
// fault, such as a result that breaks its reader's contract.
using Target = void (*)(const std::string& bytes);

// By the name of their folder in inputs/.
[[nodiscard]] const std::map<std::string, Target>& targets();

// Whether the target accepts the bytes. A fault's exception passes through.
bool accepts(Target target, const std::string& bytes);

// For the targets.
void require(bool holds, std::string_view promise);
[[nodiscard]] std::filesystem::path scratch_file(const std::string& name, std::string_view bytes);

void text(const std::string& bytes);
void numbers(const std::string& bytes);
void sweep(const std::string& bytes);  // Its lines that start with "--set " are overrides.
void layers(const std::string& bytes);
void query(const std::string& bytes);  // A sort key, and then a filter on each line.

void table(const std::string& bytes);     // A first line in braces holds keys of `data`.
void new_rows(const std::string& bytes);  // Such a table, a line "---", and a table to predict for.
void dates(const std::string& bytes);
void tokens(const std::string& bytes);
void array(const std::string& bytes);   // .npy, .npz, IDX and CIFAR.
void labels(const std::string& bytes);  // Two .npy files, one after the other: inputs and their labels.
void image(const std::string& bytes);
void checkpoint(const std::string& bytes);

void message(const std::string& bytes);  // The body of a worker's setup, job or report, as JSON.
void slurm(const std::string& bytes);    // What squeue or sbatch prints.

}  // namespace hfta::fuzz
