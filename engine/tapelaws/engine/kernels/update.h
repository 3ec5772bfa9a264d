// The optimizers on one element, or on one vector of elements, as docs/optimizers.md defines them.
#pragma once

#include "elementary.h"
#include "walk.h"

namespace tapelaws {

// An item as a kernel holds it: in registers, with its scalars rounded to the dtype.
template <class T>
struct Update {
  T* out[kUpdateTensors];
  const T* in[kUpdateTensors];
  const T* gradient;
  unsigned flags;
  Scalars<T> k;
};

template <class T>
TAPELAWS_INLINE Update<T> typed_update(const UpdateItem& item) {
  const Scalars<double>& k = item.scalars;
  return {{(T*)item.out[0], (T*)item.out[1], (T*)item.out[2], (T*)item.out[3]},
          {(const T*)item.in[0], (const T*)item.in[1], (const T*)item.in[2], (const T*)item.in[3]},
          (const T*)item.gradient,
          unsigned(item.flags),
          {T(k.size), T(k.decay), T(k.eps), T(k.inner_eps), T(k.fresh), T(k.keep_first), T(k.take_first),
           T(k.keep_second), T(k.take_second), T(k.momentum), T(k.inner_size), T(k.root_scale),
           T(k.average_scale), T(k.weight_of_m), T(k.weight_of_g)}};
}

template <class T>
struct OneElement {
  using Value = T;
  TAPELAWS_INLINE T load(const T* from) { return *from; }
  TAPELAWS_INLINE void store(T* to, T value) { *to = value; }
  TAPELAWS_INLINE T repeat(T value) { return value; }
  TAPELAWS_INLINE T sqrt(T x) { return exact_sqrt(x); }
};

// `Elements` says how to load, store and take a root of a `Elements::Value`. The branches are the same for
// every element of a parameter, so they cost next to nothing.
template <class Elements, class T>
struct Updates {
  using Value = typename Elements::Value;
  static constexpr int kValue = 0, kFirst = 1, kSecond = 2, kExtra = 3;

  TAPELAWS_INLINE Value held(const Update<T>& u, int tensor, Index element, T fresh = 0) {
    return u.in[tensor] ? Elements::load(u.in[tensor] + element) : Elements::repeat(fresh);
  }

  TAPELAWS_INLINE Value keep(const Update<T>& u, int tensor, Index element, Value value) {
    Elements::store(u.out[tensor] + element, value);
    return value;
  }

  // A GPU thread loads all its tensors' elements first, as it would otherwise wait for each load in turn.
  // Its place is then those copies, and not an index.
  TAPELAWS_INLINE Value held(const Update<T>& u, int tensor, Value* copies, T fresh = 0) {
    return u.in[tensor] ? copies[tensor] : Elements::repeat(fresh);
  }

  TAPELAWS_INLINE Value keep(const Update<T>&, int tensor, Value* copies, Value value) {
    return copies[tensor] = value;
  }

  TAPELAWS_INLINE Value root(const Update<T>& u, Value x) {
    return u.flags & kEpsInsideRoot ? Elements::sqrt(x + u.k.eps) : Elements::sqrt(x) + u.k.eps;
  }

  // A buffer takes in x, at the first of the two rates.
  template <class Place>
  TAPELAWS_INLINE Value first_average(const Update<T>& u, int tensor, Place element, Value x, T fresh = 0) {
    return keep(u, tensor, element, held(u, tensor, element, fresh) * u.k.keep_first + x * u.k.take_first);
  }

  template <class Place>
  TAPELAWS_INLINE Value sgd(const Update<T>& u, Place element, Value g) {
    if (!(u.flags & kMomentum)) return g;
    g = g * u.k.inner_size;
    Value velocity = u.flags & kDampenFirst || u.in[kFirst] ? g * u.k.take_first : g;
    if (u.in[kFirst]) velocity = held(u, kFirst, element) * u.k.momentum + velocity;
    keep(u, kFirst, element, velocity);
    return u.flags & kNesterov ? g + velocity * u.k.momentum : velocity;
  }

  template <class Place>
  TAPELAWS_INLINE Value rmsprop(const Update<T>& u, Place element, Value g) {
    Value variance = first_average(u, kFirst, element, g * g, u.k.fresh) * u.k.average_scale;
    if (u.flags & kExtraBuffer) {
      const Value mean = first_average(u, kExtra, element, g) * u.k.average_scale;
      variance = variance - mean * mean;
      variance = variance < 0 ? Elements::repeat(0) : variance;
    }
    Value direction = g / root(u, variance);
    if (!(u.flags & kMomentum)) return direction;
    direction = direction * u.k.inner_size;
    const Value velocity = keep(u, kSecond, element, held(u, kSecond, element) * u.k.momentum + direction);
    return u.flags & kNesterov ? direction + velocity * u.k.momentum : velocity;
  }

  template <class Place>
  TAPELAWS_INLINE Value adagrad(const Update<T>& u, Place element, Value g) {
    return g / root(u, keep(u, kFirst, element, held(u, kFirst, element, u.k.fresh) + g * g));
  }

  template <class Place>
  TAPELAWS_INLINE Value adam(const Update<T>& u, Place element, Value g) {
    Value m = first_average(u, kFirst, element, g);
    Value v =
        keep(u, kSecond, element, held(u, kSecond, element) * u.k.keep_second + (g * g) * u.k.take_second);
    if (u.flags & kUnrectified) return m;
    if (u.flags & kExtraBuffer) {
      const Value maximum = held(u, kExtra, element), scaled = v * u.k.average_scale;
      v = keep(u, kExtra, element, maximum > scaled ? maximum : scaled);
    }
    if (u.flags & kLookAhead) m = m * u.k.weight_of_m + g * u.k.weight_of_g;
    return m / (Elements::sqrt(v + u.k.inner_eps) * u.k.root_scale + u.k.eps);
  }

  template <class Place>
  TAPELAWS_INLINE Value adadelta(const Update<T>& u, Place element, Value g) {
    const Value v = first_average(u, kFirst, element, g * g);
    const Value delta =
        (Elements::sqrt(held(u, kSecond, element) + u.k.eps) / Elements::sqrt(v + u.k.eps)) * g;
    first_average(u, kSecond, element, delta * delta);
    return delta;
  }

  template <class Place>
  TAPELAWS_INLINE Value adamax(const Update<T>& u, Place element, Value g) {
    const Value m = first_average(u, kFirst, element, g);
    const Value faded = held(u, kSecond, element) * u.k.keep_second;
    const Value size = (g <= 0 ? T(0) - g : g) + u.k.inner_eps;
    // A NaN on either side wins.
    const Value maximum = faded != faded ? faded : faded > size ? faded : size;
    return m / (keep(u, kSecond, element, maximum) + u.k.eps);
  }

  template <class Place>
  TAPELAWS_INLINE Value lion(const Update<T>& u, Place element, Value g) {
    const Value blend = held(u, kFirst, element) * u.k.weight_of_m + g * u.k.weight_of_g;
    first_average(u, kFirst, element, g);
    // Adding zero turns -0.0 into +0.0, and keeps a NaN.
    return blend > 0 ? Elements::repeat(1) : blend < 0 ? Elements::repeat(-1) : blend + T(0);
  }

  template <UpdateKernel kKernel, class Place>
  TAPELAWS_INLINE Value direction(const Update<T>& u, Place element, Value g) {
#define X(name) \
  if constexpr (kKernel == UpdateKernel::name) return name(u, element, g);
    TAPELAWS_UPDATES(X)
#undef X
  }

  template <UpdateKernel kKernel, class Place>
  TAPELAWS_INLINE void step(const Update<T>& u, Place element, Value p, Value g) {
    if (u.flags & kMaximize) g = -g;
    if (u.flags & kDecayGradient) g = g + p * u.k.decay;
    if (u.flags & kDecayValue) p = p * u.k.decay;
    keep(u, kValue, element, p - direction<kKernel>(u, element, g) * u.k.size);
  }

  template <UpdateKernel kKernel>
  TAPELAWS_INLINE void apply(const Update<T>& u, Index element) {
    step<kKernel>(u, element, Elements::load(u.in[kValue] + element), Elements::load(u.gradient + element));
  }
};

}  // namespace tapelaws
