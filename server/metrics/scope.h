#pragma once

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>

#include <string>
#include <utility>

namespace ternd::metrics {

using prometheus::Counter;
using prometheus::Gauge;
using prometheus::Histogram;
using prometheus::Labels;
using Buckets = Histogram::BucketBoundaries;

// Finds or makes series in a registry, with a prefix on their names and labels that all share.
class Scope {
 public:
  Scope(prometheus::Registry& registry, std::string prefix, Labels labels)
      : registry_(&registry), prefix_(std::move(prefix)), labels_(std::move(labels)) {}

  Scope with(const std::string& label, const std::string& value) const {
    Scope narrower = *this;
    narrower.labels_[label] = value;
    return narrower;
  }

  Counter& counter(const char* name, const char* help) const {
    return series<Counter>(prometheus::BuildCounter(), name, help);
  }

  Gauge& gauge(const char* name, const char* help) const {
    return series<Gauge>(prometheus::BuildGauge(), name, help);
  }

  Histogram& histogram(const char* name, const char* help, const Buckets& buckets) const {
    return series<Histogram>(prometheus::BuildHistogram(), name, help, buckets);
  }

 private:
  template <typename Series, typename Builder, typename... Shape>
  Series& series(Builder builder, const char* name, const char* help, const Shape&... shape) const {
    return builder.Name(prefix_ + name).Help(help).Register(*registry_).Add(labels_, shape...);
  }

  prometheus::Registry* registry_;
  std::string prefix_;
  Labels labels_;
};

// The scopes of one model's series, or with no name of the whole server's.
struct Scopes {
  Scopes(prometheus::Registry& registry, const std::string& model_name)
      : ternd(registry, "ternd_", labels_for(model_name)),
        vllm(registry, "vllm:", labels_for(model_name)),
        llamacpp(registry, "llamacpp:", {}) {}

  static Labels labels_for(const std::string& model_name) {
    return model_name.empty() ? Labels{} : Labels{{"model_name", model_name}};
  }

  Scope ternd;
  Scope vllm;
  Scope llamacpp;  // llama-server has no labels, and scripts that read it expect none
};

}  // namespace ternd::metrics
