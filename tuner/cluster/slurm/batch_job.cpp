#include "tuner/cluster/slurm/batch_job.h"

#include <cstdlib>
#include <stdexcept>
#include <thread>

#include "tuner/base/console.h"
#include "tuner/base/durable_files.h"
#include "tuner/base/interrupt.h"
#include "tuner/cluster/worker_pool.h"

namespace hfta::tuner {
namespace {

// Long enough to last from one wave to the next, or until a coordinator is started again.
constexpr double kMostIdleSeconds = 300;

constexpr std::string_view kScript = R"(#!/bin/sh
logs=$1
shift
exec "$@" >>"$logs/$SLURM_JOB_ID.log" 2>&1
)";

std::filesystem::path script_in(const Exchange& exchange) { return exchange.folder() / "job.sh"; }
std::filesystem::path logs_beside(const Exchange& exchange) { return exchange.checkpoint_folder() / "logs"; }

}  // namespace

std::vector<std::string> write_batch_script(const Exchange& exchange, const std::vector<std::string>& program) {
  std::filesystem::create_directory(logs_beside(exchange), exchange.checkpoint_folder());  // With its permissions.
  write_durably(script_in(exchange), kScript, exchange.folder());
  std::vector<std::string> words = {script_in(exchange).string(), logs_beside(exchange).string()};
  words.insert(words.end(), program.begin(), program.end());
  words.insert(words.end(), {kBatchJobFlag, exchange.checkpoint_folder().string(), exchange.setup_id()});
  return words;
}

bool has_batch_script(const Exchange& exchange) {
  std::error_code ignored;
  return std::filesystem::exists(script_in(exchange), ignored);
}

void remove_batch_script(const Exchange& exchange) { std::filesystem::remove(script_in(exchange)); }

std::filesystem::path log_of(const Exchange& exchange, const std::string& job_id) {
  return logs_beside(exchange) / (job_id + ".log");
}

void run_batch_job(const Exchange& exchange, const std::vector<std::string>& program) {
  const char* id = std::getenv("SLURM_JOB_ID");
  if (id == nullptr) throw std::runtime_error("this is not a Slurm job.");
  if (!exchange.is_open()) return say("The sweep has ended, or goes on with other jobs.");
  catch_interrupts();
  WorkerPool pool(exchange, id, program);
  int64_t rounds = 0;
  do {
    const bool is_closed = ++rounds % 50 == 0 && !exchange.is_open();
    if (is_closed || interrupt_signal() != 0 || pool.idle_seconds() > kMostIdleSeconds) pool.stop();
    pool.poll(0);
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  } while (pool.has_workers());
}

}  // namespace hfta::tuner
