// Stands in for AMD's device library where none is at hand. A call would need scratch memory.
#define DEFINE extern "C" inline __attribute__((device, always_inline, unused)) float

DEFINE __ocml_fabs_f32(float x) { return __builtin_fabsf(x); }
DEFINE __ocml_fmax_f32(float x, float y) { return __builtin_fmaxf(x, y); }
DEFINE __ocml_fmin_f32(float x, float y) { return __builtin_fminf(x, y); }
DEFINE __ocml_rsqrt_f32(float x) { return __builtin_amdgcn_rsqf(x); }

#undef DEFINE
