// The functions that Triton calls: see docs/deploying.md.
#include <chrono>
#include <map>
#include <memory>
#include <mutex>

#include <fmt/format.h>

#include "errors.h"
#include "nestrnn/core/error.h"
#include "nestrnn/core/log.h"
#include "requests.h"

namespace nestrnn::triton {
namespace {

Config config_of(TRITONBACKEND_Model* model) {
  TRITONBACKEND_ArtifactType kind{};
  const char* folder = nullptr;
  uint64_t version = 0;
  TRITONSERVER_Message* message = nullptr;
  check(TRITONBACKEND_ModelRepository(model, &kind, &folder));
  check(TRITONBACKEND_ModelVersion(model, &version));
  check(TRITONBACKEND_ModelConfig(model, 1, &message));
  const std::shared_ptr<TRITONSERVER_Message> owner(
      message, [](TRITONSERVER_Message* held) { log_and_free(TRITONSERVER_MessageDelete(held)); });
  const char* text = nullptr;
  size_t size = 0;
  check(TRITONSERVER_MessageSerializeToJson(message, &text, &size));
  return read_config({text, size}, std::filesystem::path(folder) / std::to_string(version));
}

// A version of a model. The instances on one device share its weights.
class ModelVersion {
 public:
  explicit ModelVersion(Config config) : config_(std::move(config)) {}

  std::unique_ptr<Instance> make_instance(Device device) {
    const std::scoped_lock lock(mutex_);
    auto found = models_.find(to_string(device));
    if (found == models_.end()) {
      LoadOptions options = config_.load;
      options.device = device;
      const Model model = Model::load(config_.file, options);
      check_ports(config_, model);
      found = models_.emplace(to_string(device), model).first;
    }
    return std::make_unique<Instance>(found->second, config_);
  }

 private:
  Config config_;
  std::mutex mutex_;
  std::map<std::string, Model> models_;
};

ModelVersion* version_of(TRITONBACKEND_Model* model) {
  void* state = nullptr;
  check(TRITONBACKEND_ModelState(model, &state));
  return static_cast<ModelVersion*>(state);
}

Instance* instance_of(TRITONBACKEND_ModelInstance* instance) {
  void* state = nullptr;
  check(TRITONBACKEND_ModelInstanceState(instance, &state));
  return static_cast<Instance*>(state);
}

Device device_of(TRITONBACKEND_ModelInstance* instance) {
  TRITONSERVER_InstanceGroupKind kind{};
  int32_t index = 0;
  check(TRITONBACKEND_ModelInstanceKind(instance, &kind));
  check(TRITONBACKEND_ModelInstanceDeviceId(instance, &index));
  return kind == TRITONSERVER_INSTANCEGROUPKIND_GPU ? Device::cuda(index) : Device::cpu();
}

uint64_t now() {
  return std::chrono::steady_clock::now().time_since_epoch() / std::chrono::nanoseconds(1);
}

// If it throws, Triton still owns the requests, and answers them with the error.
void execute(TRITONBACKEND_ModelInstance* handle, std::span<TRITONBACKEND_Request*> requests) {
  const uint64_t start = now();
  Instance& instance = *instance_of(handle);
  std::vector<Job> jobs;
  jobs.reserve(requests.size());
  for (TRITONBACKEND_Request* request : requests) jobs.push_back(read_request(request, instance));
  const uint64_t compute_start = now();
  instance.run(jobs);
  const uint64_t compute_end = now();

  uint64_t rows = 0;
  for (size_t i = 0; i < jobs.size(); ++i) {
    const bool has_succeeded = respond(requests[i], instance.model(), jobs[i]);
    if (has_succeeded) rows += jobs[i].rows();
    log_and_free(TRITONBACKEND_ModelInstanceReportStatistics(
        handle, requests[i], has_succeeded, start, compute_start, compute_end, now()));
    log_and_free(TRITONBACKEND_RequestRelease(requests[i], TRITONSERVER_REQUEST_RELEASE_ALL));
  }
  if (rows > 0) {
    log_and_free(TRITONBACKEND_ModelInstanceReportBatchStatistics(
        handle, rows, start, compute_start, compute_end, now()));
  }
}

}  // namespace
}  // namespace nestrnn::triton

using namespace nestrnn;
using namespace nestrnn::triton;

// NOLINTBEGIN(readability-identifier-naming): the names are Triton's
extern "C" {

TRITONSERVER_Error* TRITONBACKEND_Initialize(TRITONBACKEND_Backend* /*backend*/) {
  return guarded([] {
    uint32_t major = 0;
    uint32_t minor = 0;
    check(TRITONBACKEND_ApiVersion(&major, &minor));
    if (major != TRITONBACKEND_API_VERSION_MAJOR) {
      throw Error(ErrorCode::unsupported,
                  fmt::format("expected Triton's back-end API {}, got {}.{}",
                              TRITONBACKEND_API_VERSION_MAJOR, major, minor));
    }
    set_log_sink([](LogLevel, std::string_view text) { log_warning(text); }, LogLevel::warning);
  });
}

TRITONSERVER_Error* TRITONBACKEND_ModelInitialize(TRITONBACKEND_Model* model) {
  return guarded([&] {
    auto version = std::make_unique<ModelVersion>(config_of(model));
    check(TRITONBACKEND_ModelSetState(model, version.get()));
    std::ignore = version.release();
  });
}

TRITONSERVER_Error* TRITONBACKEND_ModelFinalize(TRITONBACKEND_Model* model) {
  return guarded([&] { delete version_of(model); });
}

TRITONSERVER_Error* TRITONBACKEND_ModelInstanceInitialize(TRITONBACKEND_ModelInstance* instance) {
  return guarded([&] {
    TRITONBACKEND_Model* model = nullptr;
    check(TRITONBACKEND_ModelInstanceModel(instance, &model));
    std::unique_ptr<Instance> made = version_of(model)->make_instance(device_of(instance));
    check(TRITONBACKEND_ModelInstanceSetState(instance, made.get()));
    std::ignore = made.release();
  });
}

TRITONSERVER_Error* TRITONBACKEND_ModelInstanceFinalize(TRITONBACKEND_ModelInstance* instance) {
  return guarded([&] { delete instance_of(instance); });
}

TRITONSERVER_Error* TRITONBACKEND_ModelInstanceExecute(TRITONBACKEND_ModelInstance* instance,
                                                       TRITONBACKEND_Request** requests,
                                                       uint32_t count) {
  return guarded([&] { execute(instance, {requests, count}); });
}
}
// NOLINTEND(readability-identifier-naming)
