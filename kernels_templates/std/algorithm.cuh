// The three functions of <algorithm> that device code commonly uses. Older releases of libcu++ lack that header.
#pragma once

namespace std {

template <class __T>
constexpr const __T& min(const __T& __a, const __T& __b) {
  return __b < __a ? __b : __a;
}

template <class __T>
constexpr const __T& max(const __T& __a, const __T& __b) {
  return __a < __b ? __b : __a;
}

template <class __T>
constexpr const __T& clamp(const __T& __value, const __T& __low, const __T& __high) {
  return __value < __low ? __low : __high < __value ? __high : __value;
}

}  // namespace std
