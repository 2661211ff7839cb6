#include "tests/e2e/cluster.h"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <pwd.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <array>
#include <random>
#include <sstream>
#include <thread>

namespace hfta::e2e {
namespace {

constexpr const char* kSlurmConfiguration = R"(
ClusterName=test
SlurmctldHost={host}({address})
SlurmctldPort={port}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket,cred_expire=5
StateSaveLocation={folder}/state
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdSpoolDir={folder}/spool-%n
SlurmdPidFile={folder}/slurmd-%n.pid
PlugStackConfig={folder}/plugstack.conf
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
ReturnToService=2
MessageTimeout=60
NodeName=n1 NodeHostname={host} NodeAddr={address} Port={port1} CPUs=1 RealMemory=4000
NodeName=n2 NodeHostname={host} NodeAddr={address} Port={port2} CPUs=1 RealMemory=4000
PartitionName=work Nodes=n1,n2 MaxTime=60 State=UP
)";

std::string host_name() {
  utsname system{};
  uname(&system);
  return system.nodename;
}

// Slurm's daemons listen where the host's name leads, which /etc/hosts must therefore give as a loopback address.
std::optional<std::string> loopback_address() {
  std::ifstream hosts("/etc/hosts");
  for (std::string line; std::getline(hosts, line);) {
    std::istringstream words(line.substr(0, line.find('#')));
    std::string address;
    words >> address;
    for (std::string name; words >> name;) {
      if (name != host_name() || address.find(':') != std::string::npos) continue;
      return address.starts_with("127.") ? std::optional(address) : std::nullopt;
    }
  }
  return std::nullopt;
}

std::array<int, 3> free_ports(const std::string& address) {
  std::array<int, 3> sockets{};
  std::array<int, 3> ports{};
  for (size_t i = 0; i < ports.size(); ++i) {
    sockaddr_in place{.sin_family = AF_INET, .sin_addr = {inet_addr(address.c_str())}};
    socklen_t size = sizeof place;
    sockets[i] = socket(AF_INET, SOCK_STREAM, 0);
    EXPECT_EQ(bind(sockets[i], reinterpret_cast<sockaddr*>(&place), size), 0);
    getsockname(sockets[i], reinterpret_cast<sockaddr*>(&place), &size);
    ports[i] = ntohs(place.sin_port);
  }
  for (const int one : sockets) close(one);
  return ports;
}

// For conditions that ask Slurm.
bool comes_to_hold(const std::function<bool()>& condition) {
  for (int tries = 0; tries < 300; ++tries, std::this_thread::sleep_for(std::chrono::milliseconds(200))) {
    if (condition()) return true;
  }
  return false;
}

}  // namespace

Cluster::Cluster()
    : configuration_("SLURM_CONF", folder_.path() / "slurm.conf"), path_("PATH", "/usr/sbin:/usr/bin:/sbin:/bin") {}

Cluster::~Cluster() {
  if (is_up_) {
    run({"scancel", "--partition=work"});
    EXPECT_TRUE(comes_to_hold([&] { return jobs().empty(); })) << "a job outlives the test";
  }
  if (testing::Test::HasFailure()) fmt::print("Slurm's log:\n{}", log_.contents());
}

std::string Cluster::start() {
  const std::optional<std::string> address = loopback_address();
  if (!address) return "/etc/hosts does not give this host's name a loopback address";
  write_configuration(*address);
  const auto file = [&](const char* name) { return (folder_.path() / name).string(); };
  const auto has_lost_a_daemon = [&] { return std::ranges::any_of(daemons_, &tuner::Child::has_ended); };
  try {
    start_daemon({"munged", "--foreground", "--force", "--socket=" + file("munge.socket"),
                  "--key-file=" + file("munge.key"), "--pid-file=" + file("munge.pid"),
                  "--seed-file=" + file("munge.seed")});
    comes_to_hold([&] { return has_lost_a_daemon() || std::filesystem::exists(file("munge.socket")); });
    start_daemon({"slurmctld", "-D"});
    for (const char* node : {"n1", "n2"}) start_daemon({"slurmd", "-D", "-N", node});
    comes_to_hold([&] {
      return has_lost_a_daemon() || (is_up_ = run({"sinfo", "--noheader", "--Node", "--format=%T"}) == "idle\nidle\n");
    });
  } catch (const std::runtime_error& error) {
    return std::string(error.what()) + " Debian's package is slurm-wlm.";
  }
  return is_up_ ? "" : "its nodes did not come up:\n" + log_.contents();
}

std::optional<std::string> Cluster::run(const Arguments& words) const {
  const tuner::AnonymousFile out;
  tuner::Child child(words, {.out = out.descriptor(), .err = log_.descriptor()});
  const bool succeeded = tuner::wait_until([&] { return child.has_ended(); }, 120) && child.succeeded();
  return succeeded ? std::optional(out.contents()) : std::nullopt;
}

Arguments Cluster::jobs() const {
  std::istringstream lines(run({"squeue", "--noheader", "--sort=i", "--format=%i"}).value_or("unknown"));
  return {std::istream_iterator<std::string>(lines), {}};
}

void Cluster::write_configuration(const std::string& address) const {
  const auto [first, second, third] = free_ports(address);
  folder_.write("slurm.conf", fmt::format(fmt::runtime(kSlurmConfiguration), fmt::arg("host", host_name()),
                                          fmt::arg("address", address), fmt::arg("user", getpwuid(getuid())->pw_name),
                                          fmt::arg("folder", folder_.path().string()), fmt::arg("port", first),
                                          fmt::arg("port1", second), fmt::arg("port2", third)));
  std::string key;
  for (std::random_device random; key.size() < 128;) key += std::to_string(random());
  folder_.write("munge.key", key);
  std::filesystem::permissions(folder_.path() / "munge.key", std::filesystem::perms::owner_read);
  for (const char* name : {"state", "spool-n1", "spool-n2"}) std::filesystem::create_directory(folder_.path() / name);
}

void Cluster::start_daemon(const Arguments& words) {
  daemons_.emplace_back(words, tuner::Child::Options{.out = log_.descriptor(), .err = log_.descriptor()});
}

}  // namespace hfta::e2e
