// XLA FFI handlers for the host. Each works along the last axis, and so batches for free.

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;

namespace {

using Floats = ffi::Buffer<ffi::F32>;
using FloatsOut = ffi::ResultBuffer<ffi::F32>;

// Calls `visit(offset, width)` for each row.
template <typename Buffer, typename Visit>
ffi::Error ForEachRow(const Buffer& buffer, Visit visit) {
  if (buffer.dimensions().size() == 0) {
    return ffi::Error::InvalidArgument("the operand needs at least one axis");
  }
  const size_t width = buffer.dimensions().back();
  for (size_t offset = 0; offset < buffer.element_count(); offset += width) visit(offset, width);
  return ffi::Error::Success();
}

double Dot(const float* x, const float* y, size_t width) {
  double sum = 0;
  for (size_t i = 0; i < width; ++i) sum += double{x[i]} * y[i];
  return sum;
}

double InverseRms(const float* x, size_t width, float epsilon) {
  return 1 / std::sqrt(Dot(x, x, width) / width + epsilon);
}

ffi::Error Axpy(float alpha, Floats x, Floats y, FloatsOut out) {
  if (x.element_count() != y.element_count()) {
    return ffi::Error::InvalidArgument("x and y differ in size");
  }
  for (size_t i = 0; i < x.element_count(); ++i) {
    out->typed_data()[i] = alpha * x.typed_data()[i] + y.typed_data()[i];
  }
  return ffi::Error::Success();
}

ffi::Error RmsNorm(float epsilon, Floats input, FloatsOut out) {
  return ForEachRow(input, [&](size_t offset, size_t width) {
    const float* x = input.typed_data() + offset;
    const double scale = InverseRms(x, width, epsilon);
    for (size_t i = 0; i < width; ++i) out->typed_data()[offset + i] = x[i] * scale;
  });
}

ffi::Error RmsNormBackward(float epsilon, Floats input, Floats cotangent, FloatsOut out) {
  return ForEachRow(input, [&](size_t offset, size_t width) {
    const float* x = input.typed_data() + offset;
    const float* g = cotangent.typed_data() + offset;
    const double scale = InverseRms(x, width, epsilon);
    const double along = Dot(x, g, width) * scale * scale / width;
    for (size_t i = 0; i < width; ++i) out->typed_data()[offset + i] = scale * (g[i] - along * x[i]);
  });
}

ffi::Error Softmax(Floats input, FloatsOut out) {
  return ForEachRow(input, [&](size_t offset, size_t width) {
    const float* x = input.typed_data() + offset;
    float* y = out->typed_data() + offset;
    const float largest = *std::max_element(x, x + width);
    double sum = 0;
    for (size_t i = 0; i < width; ++i) sum += y[i] = std::exp(x[i] - largest);
    for (size_t i = 0; i < width; ++i) y[i] /= sum;
  });
}

template <typename T>
ffi::Error RunningSum(bool reverse, ffi::AnyBuffer input, ffi::AnyBuffer out) {
  return ForEachRow(input, [&](size_t offset, size_t width) {
    T sum = 0;
    for (size_t step = 0; step < width; ++step) {
      const size_t i = offset + (reverse ? width - 1 - step : step);
      static_cast<T*>(out.untyped_data())[i] = sum += static_cast<T*>(input.untyped_data())[i];
    }
  });
}

// Integers are summed unsigned, so that they wrap as XLA's do.
ffi::Error Cumsum(bool reverse, ffi::AnyBuffer x, ffi::Result<ffi::AnyBuffer> out) {
  switch (x.element_type()) {
    case ffi::F32:
      return RunningSum<float>(reverse, x, *out);
    case ffi::S32:
    case ffi::U32:
      return RunningSum<uint32_t>(reverse, x, *out);
    case ffi::S8:
    case ffi::U8:
      return RunningSum<uint8_t>(reverse, x, *out);
    default:
      return ffi::Error::InvalidArgument("cumsum does not support this dtype");
  }
}

}  // namespace

#pragma GCC visibility push(default)

XLA_FFI_DEFINE_HANDLER_SYMBOL(
    RocmCanaryAxpy, Axpy,
    ffi::Ffi::Bind().Attr<float>("alpha").Arg<Floats>().Arg<Floats>().Ret<Floats>());
XLA_FFI_DEFINE_HANDLER_SYMBOL(RocmCanaryRmsNorm, RmsNorm,
                              ffi::Ffi::Bind().Attr<float>("epsilon").Arg<Floats>().Ret<Floats>());
XLA_FFI_DEFINE_HANDLER_SYMBOL(
    RocmCanaryRmsNormBackward, RmsNormBackward,
    ffi::Ffi::Bind().Attr<float>("epsilon").Arg<Floats>().Arg<Floats>().Ret<Floats>());
XLA_FFI_DEFINE_HANDLER_SYMBOL(RocmCanarySoftmax, Softmax,
                              ffi::Ffi::Bind().Arg<Floats>().Ret<Floats>());
XLA_FFI_DEFINE_HANDLER_SYMBOL(
    RocmCanaryCumsum, Cumsum,
    ffi::Ffi::Bind().Attr<bool>("reverse").Arg<ffi::AnyBuffer>().Ret<ffi::AnyBuffer>());

#pragma GCC visibility pop
