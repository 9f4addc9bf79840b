/* The types of the C ABI. */
#ifndef OPDSL_ABI_H
#define OPDSL_ABI_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A program that uses DLPack's own header includes that first. Others get the same layout from here. */
#ifndef DLPACK_DLPACK_H_
typedef struct {
    int32_t device_type; /* 2 for CUDA, 10 for ROCm */
    int32_t device_id;
} DLDevice;

typedef struct {
    uint8_t code; /* 0 int, 1 uint, 2 float, 4 bfloat, 6 bool; 10 to 13 e4m3fn, e4m3fnuz, e5m2, e5m2fnuz */
    uint8_t bits;
    uint16_t lanes; /* 1 */
} DLDataType;

typedef struct {
    void* data;
    DLDevice device;
    int32_t ndim;
    DLDataType dtype;
    int64_t* shape;
    int64_t* strides; /* In elements; NULL for row-major. */
    uint64_t byte_offset;
} DLTensor;
#endif

/* After OPDSL_TYPE_ERROR or OPDSL_VALUE_ERROR, nothing has been launched. */
typedef enum {
    OPDSL_OK = 0,
    OPDSL_TYPE_ERROR = 1,
    OPDSL_VALUE_ERROR = 2,
    OPDSL_DEVICE_ERROR = 3
} OpdslStatus;

/* Filled in when a call fails. Pass NULL to do without. */
typedef struct {
    char message[512];
} OpdslError;

/* An attribute that is an integer in some instances and a float in others: each reads its own field. */
typedef struct {
    int64_t integer;
    double real;
} OpdslScalar;

#define OPDSL_EXPORT __attribute__((visibility("default")))

#endif
