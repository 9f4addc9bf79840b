// AMD's conversions of small floats on the CPU, by search in each format's table of values.
// Where the hardware's result depends on a mode, or the manuals are silent, these end the process.
#pragma once

#include <cmath>
#include <cstdio>
#include <cstdlib>

namespace conversions {

struct Format {
    int sign_bit, mantissa, bias, highest_code;
    bool is_fnuz;
    float sizes[128] = {};

    constexpr Format(int exponent, int mantissa, int bias, int highest_code, bool is_fnuz)
        : sign_bit(1 << (exponent + mantissa)), mantissa(mantissa), bias(bias), highest_code(highest_code),
          is_fnuz(is_fnuz) {
        float step = 2.0f / (1 << (bias + mantissa));
        for (int code = 1; code <= highest_code; ++code) {
            sizes[code] = sizes[code - 1] + step;
            if (code % (1 << mantissa) == 0 && code >> mantissa >= 2) step *= 2;
        }
    }

    float value(unsigned bits) const {
        const int code = bits & (sign_bit - 1), sign = bits & sign_bit ? -1 : 1;
        if (is_fnuz && sign < 0 && code == 0) return NAN;
        if (code > highest_code) return mantissa == 2 && code == highest_code + 1 ? sign * INFINITY : NAN;
        return sign * sizes[code];
    }

    unsigned code(float x) const {
        if (std::isnan(x) && sign_bit == 0x80) return is_fnuz ? 0x80 : 0xff;
        const double size = std::fabs(x);
        if (!(size <= sizes[highest_code])) {
            std::fprintf(stderr, "amd_on_cpu: %g is out of range\n", x);
            std::abort();
        }
        int code = 0;
        for (int jump = 64; jump; jump /= 2) {
            if (code + jump <= highest_code && sizes[code + jump] <= size) code += jump;
        }
        if (code < highest_code) {
            const double middle = (double(sizes[code]) + sizes[code + 1]) / 2;
            code += size > middle || (size == middle && code % 2);
        }
        return std::signbit(x) && (code || !is_fnuz) ? code | sign_bit : code;
    }
};

constexpr Format fp8 = FP8_IS_FNUZ ? Format(4, 3, 8, 0x7f, true) : Format(4, 3, 7, 0x7e, false);
constexpr Format bf8 = FP8_IS_FNUZ ? Format(5, 2, 16, 0x7f, true) : Format(5, 2, 15, 0x7b, false);
constexpr Format fp4(2, 1, 1, 7, false);

using Floats = float __attribute__((vector_size(8)));

inline unsigned pack(const Format& format, float first, float second, unsigned old, int place) {
    const int width = format.sign_bit == 8 ? 4 : 8, shift = 2 * width * place;
    const unsigned both = format.code(first) | format.code(second) << width;
    return (old & ~(((1u << 2 * width) - 1) << shift)) | both << shift;
}

inline Floats unpack(const Format& format, unsigned bits, int place) {
    const int width = format.sign_bit == 8 ? 4 : 8, shift = 2 * width * place;
    return Floats{format.value(bits >> shift), format.value(bits >> shift >> width)};
}

// The IR passes one bit, and leaves the rest of the register undefined.
extern "C" {
unsigned amdgcn_cvt_pk_fp8_f32(float a, float b, unsigned old, int high) { return pack(fp8, a, b, old, high & 1); }
unsigned amdgcn_cvt_pk_bf8_f32(float a, float b, unsigned old, int high) { return pack(bf8, a, b, old, high & 1); }
Floats amdgcn_cvt_pk_f32_fp8(unsigned bits, int high) { return unpack(fp8, bits, high & 1); }
Floats amdgcn_cvt_pk_f32_bf8(unsigned bits, int high) { return unpack(bf8, bits, high & 1); }

unsigned amdgcn_cvt_scalef32_pk_fp4_f32(unsigned old, float a, float b, float scale, int byte) {
    return pack(fp4, a / scale, b / scale, old, byte);
}
Floats amdgcn_cvt_scalef32_pk_f32_fp4(unsigned bits, float scale, int byte) {
    return unpack(fp4, bits, byte) * scale;
}

float amdgcn_fmed3_f32(float a, float b, float c) {
    if (std::isnan(a) || std::isnan(b) || std::isnan(c)) return std::fmin(std::fmin(a, b), c);
    const float most = std::fmax(std::fmax(a, b), c);
    return most == a ? std::fmax(b, c) : most == b ? std::fmax(a, c) : std::fmax(a, b);
}

// v_cvt_pk_bf16_f32 is a plain truncation in the IR, which becomes this call. The result is in the low half.
float __truncsfbf2(float x) {
    int exponent;
    std::frexp(x, &exponent);
    const double step = std::ldexp(1, (exponent < -125 ? -125 : exponent) - 8);
    const float rounded = std::isfinite(x) ? std::nearbyint(x / step) * step : x + x;
    return __builtin_bit_cast(float, __builtin_bit_cast(unsigned, rounded) >> 16);
}
}

}  // namespace conversions
