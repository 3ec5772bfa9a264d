// While one of these lives, this thread keeps subnormals and rounds to nearest, whatever mode another
// library has left it in.
#pragma once

#if defined(__x86_64__)
#include <xmmintrin.h>
#else
#include <cfenv>
#endif

namespace tapelaws {

class IeeeMode {
 public:
  IeeeMode(const IeeeMode&) = delete;
  IeeeMode& operator=(const IeeeMode&) = delete;

#if defined(__x86_64__)
  IeeeMode() : found_(_mm_getcsr()) {
    if (differs()) _mm_setcsr(kDefault);
  }
  ~IeeeMode() {
    if (differs()) _mm_setcsr(found_);
  }

 private:
  static constexpr unsigned kDefault = 0x1f80, kStickyFlags = 0x3f;
  bool differs() const { return (found_ & ~kStickyFlags) != kDefault; }
  const unsigned found_;
#else
  IeeeMode() {
    std::fegetenv(&found_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~IeeeMode() { std::fesetenv(&found_); }

 private:
  std::fenv_t found_;
#endif
};

}  // namespace tapelaws
