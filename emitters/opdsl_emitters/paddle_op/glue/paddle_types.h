// Paddle's dtypes and errors, for the runtime's.
#pragma once

#define opdsl opdsl_for_paddle
#include "opdsl/host/invocation.hpp"
#include "paddle/common/enforce.h"
#include "paddle_call.h"

namespace opdsl_detail {
extern OPDSL_HIDDEN const opdsl::Op* const paddle_ops[];
}

#pragma GCC visibility push(hidden)
namespace opdsl_paddle {

using opdsl::DType;
using phi::DataType;

inline constexpr std::pair<DType, DataType> dtypes[] = {
    {DType::b8, DataType::BOOL},
    {DType::u8, DataType::UINT8},
    {DType::i8, DataType::INT8},
    {DType::i16, DataType::INT16},
    {DType::i32, DataType::INT32},
    {DType::i64, DataType::INT64},
    {DType::f16, DataType::FLOAT16},
    {DType::bf16, DataType::BFLOAT16},
    {DType::f32, DataType::FLOAT32},
    {DType::f64, DataType::FLOAT64},
    {DType::f8e4m3fn, DataType::FLOAT8_E4M3FN},
    {DType::f8e5m2, DataType::FLOAT8_E5M2},
};

inline DType from_paddle(DataType dtype, const char* name) {
  for (const auto& [ours, theirs] : dtypes) {
    if (theirs == dtype) return ours;
  }
  opdsl::refuse(OPDSL_TYPE_ERROR, "`", name, "` is ", phi::DataTypeToString(dtype),
                ", which no op computes with");
}

inline DataType to_paddle(DType dtype, const char* name) {
  for (const auto& [ours, theirs] : dtypes) {
    if (ours == dtype) return theirs;
  }
  opdsl::refuse(OPDSL_TYPE_ERROR, "`", name, "` would be ", opdsl::facts(dtype).name, ", which Paddle lacks");
}

// Sets all of a call but its tensors.
inline void configure(opdsl::Invocation& invocation, const Request& request) {
  invocation.attributes = request.attributes;
  for (size_t p = 0; p < request.types.size(); ++p) {
    for (const auto& [dtype, theirs] : dtypes) {
      if (request.types[p] == phi::DataTypeToString(theirs)) invocation.types[p] = opdsl::dlpack_type(dtype);
    }
    if (!request.types[p].empty() && !invocation.types[p].bits)
      opdsl::refuse(OPDSL_TYPE_ERROR, "`", invocation.op.type_parameters[p].name,
                    "` is no dtype that an op computes with");
  }
}

inline bool is_computed(const opdsl::Invocation& invocation, const Request& request, int t) {
  const size_t result = size_t(t) - request.inputs.size();
  return invocation.is_needed(t) || (result < request.wanted.size() && request.wanted[result]);
}

template <class Work>
auto with_paddles_errors(const opdsl::Op& op, Work work) {
  try {
    return work();
  } catch (const opdsl::Failure& failure) {
    const std::string message = opdsl::join(op.name, ": ", failure.message);
    if (failure.status == OPDSL_TYPE_ERROR) PADDLE_THROW(common::errors::InvalidType("%s", message));
    if (failure.status == OPDSL_VALUE_ERROR) PADDLE_THROW(common::errors::InvalidArgument("%s", message));
    PADDLE_THROW(common::errors::PreconditionNotMet("%s", message));
  }
}

}  // namespace opdsl_paddle
#pragma GCC visibility pop
