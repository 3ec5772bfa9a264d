// An error, which reaches Python as the class of the same name in tapelaws.model.
#pragma once

#include <sstream>
#include <stdexcept>

namespace tapelaws {

struct Refusal : std::runtime_error {
  Refusal(const char* kind, const std::string& message) : std::runtime_error(message), kind(kind) {}
  const char* kind;
};

template <class... Parts>
[[noreturn]] __attribute__((noinline, cold)) void refuse(const char* kind, const Parts&... parts) {
  std::ostringstream message;
  (message << ... << parts);
  throw Refusal(kind, message.str());
}

}  // namespace tapelaws
