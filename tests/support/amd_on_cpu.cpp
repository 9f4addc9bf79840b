// The HIP runtime and AMD's intrinsics, as far as our kernels use them, on the CPU. They follow the ISA manuals.
#include <hip/hip_runtime_api.h>

#include <dlfcn.h>

#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "amd_conversions.hpp"

// Saves the callee-saved registers on this stack, and resumes the other. swapcontext() makes system calls.
extern "C" void switch_stack(void** save, void* resume);
asm(R"(
    .text
switch_stack:
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    ret
)");

namespace {

constexpr int most_items = 1024, most_kernels = 4096, most_blocks = 1 << 16, stack_words = 32768;

enum class State { ready, exchanging, at_barrier, done };

struct Item {
    void* stack;
    State state;
    int offered, source, received;
};

struct Kernel {
    const void* handle;
    const char* name;
};

// The start of the hidden arguments of code object version 5.
struct ImplicitArguments {
    std::uint32_t groups[3];
    std::uint16_t group_size[3], remainder[3];
    char rest[232];
};

Item items[most_items];
alignas(16) void* stacks[most_items][stack_words];
Kernel kernels[most_kernels];
int kernel_count, current, group[2];
void* scheduler;
void (*entry)(void*);
void* argument;
ImplicitArguments implicit;
dim3 pushed_grid, pushed_block;
hipStream_t pushed_stream;
std::uint64_t ballot;

// A turn lasts from one exchange or barrier to the next.
struct Visits {
    long turn, count;
    long& in(long now) { return turn == now ? count : (turn = now, count = 0); }
};
long lane_turn, wave_turn;
Visits lane_visits[most_blocks], wave_visits[most_blocks];

[[noreturn]] void fail(const char* message) {
    std::fprintf(stderr, "amd_on_cpu: %s\n", message);
    std::abort();
}

void wait(State state) {
    items[current].state = state;
    switch_stack(&items[current].stack, scheduler);
}

void start_item() {
    entry(argument);
    wait(State::done);
}

// Runs one wave as far as its next barrier, so the others see it at its furthest ahead.
void run_wave(int first, bool backwards) {
    Item* lanes = items + first;
    for (bool exchanges = true; exchanges;) {
        exchanges = false;
        for (int i = 0; i < WAVE_SIZE; ++i) {
            current = first + (backwards ? WAVE_SIZE - 1 - i : i);
            ++lane_turn;
            if (items[current].state == State::ready) switch_stack(&scheduler, items[current].stack);
        }
        ++wave_turn;
        ballot = 0;
        for (int i = 0; i < WAVE_SIZE; ++i) {
            ballot |= std::uint64_t(lanes[i].state == State::exchanging && lanes[i].offered) << i;
        }
        for (int i = 0; i < WAVE_SIZE; ++i) {
            if (lanes[i].state != State::exchanging) continue;
            if (lanes[lanes[i].source].state != State::exchanging) fail("a lane reads one that is not active");
            lanes[i].received = lanes[lanes[i].source].offered;
        }
        for (int i = 0; i < WAVE_SIZE; ++i) {
            if (lanes[i].state == State::exchanging) lanes[i].state = State::ready, exchanges = true;
        }
    }
}

void run_group(int size, bool backwards) {
    for (int i = 0; i < size; ++i) {
        stacks[i][stack_words - 2] = reinterpret_cast<void*>(start_item);
        items[i] = {&stacks[i][stack_words - 8], State::ready, 0, 0, 0};
    }
    for (int waiting = size; waiting;) {
        for (int i = 0; i < size; i += WAVE_SIZE) run_wave(backwards ? size - WAVE_SIZE - i : i, backwards);
        waiting = 0;
        for (int i = 0; i < size; ++i) {
            if (items[i].state == State::at_barrier) items[i].state = State::ready, ++waiting;
        }
        if (waiting && waiting != size) fail("only some work-items reach a barrier");
    }
}

int exchange(int value, int source) {
    items[current].offered = value;
    items[current].source = source;
    wait(State::exchanging);
    return items[current].received;
}

template <class T>
bool is_of_class(T x, int mask) {
    const int kind = std::fpclassify(x);
    const int from_zero = kind == FP_ZERO ? 0 : kind == FP_SUBNORMAL ? 1 : kind == FP_NORMAL ? 2 : 3;
    return kind == FP_NAN ? mask & 3 : mask >> (std::signbit(x) ? 5 - from_zero : 6 + from_zero) & 1;
}

template <class T>
int exponent_of(T x) {
    int exponent = 0;
    if (std::isfinite(x)) std::frexp(x, &exponent);
    return exponent;
}

float flushed(float x) { return std::fpclassify(x) == FP_SUBNORMAL ? std::copysign(0.0f, x) : x; }

}  // namespace

extern "C" {

// What tests read and set.
struct {
    long launches, misaligned_accesses;
    const char* last_kernel;
    hipStream_t last_stream;
    long only_last_groups;  // If not 0, a launch skips all the others.
} simulation;

struct { int compute_units, shared_bytes; } card;
alignas(16) char dynamic_shared_memory[160 << 10];

// How often waves have run each basic block. In a turn, a wave runs one as often as its busiest lane does.
long block_runs[most_blocks];
void require_bound(int threads) {
    if (implicit.group_size[0] > threads) fail("the workgroup is larger than its kernel was compiled for");
}

void count_block(int block) {
    long& most = wave_visits[block].in(wave_turn);
    if (++lane_visits[block].in(lane_turn) > most) ++most, ++block_runs[block];
}

// Out of range, a buffer load gives 0 and a store is dropped.
void* buffer_address(std::uint32_t __attribute__((vector_size(16))) resource, std::uint32_t offset, int size,
                     int is_store) {
    static char zeros[16], discarded[16];
    if (offset >= resource[2]) return is_store ? discarded : zeros;
    if (offset + size > resource[2]) fail("a vector straddles the end of its buffer");
    const std::uint64_t address = (std::uint64_t(resource[1] & 0xffff) << 32 | resource[0]) + offset;
    simulation.misaligned_accesses += address % size != 0;
    return reinterpret_cast<void*>(address);
}

int amdgcn_workitem_id_x() { return current; }
void* amdgcn_kernarg_segment_ptr() { return argument; }
int amdgcn_workgroup_id_x() { return group[0]; }
int amdgcn_workgroup_id_y() { return group[1]; }
void* amdgcn_implicitarg_ptr() { return &implicit; }
void amdgcn_s_waitcnt(int) {}
void amdgcn_s_barrier() { wait(State::at_barrier); }
void amdgcn_wave_barrier() { exchange(0, 0); }
int amdgcn_ds_bpermute(int address, int value) { return exchange(value, (address >> 2) & (WAVE_SIZE - 1)); }
int amdgcn_readfirstlane_i32(int value) { return exchange(value, 0); }

std::uint64_t amdgcn_ballot_i64(int flag) { return exchange(flag & 1, current % WAVE_SIZE), ballot; }
std::uint32_t amdgcn_ballot_i32(int flag) { return amdgcn_ballot_i64(flag); }

int amdgcn_update_dpp_i32(int, int value, int control, int rows, int banks, bool) {
    const int lane = current % 16, row = current % WAVE_SIZE - lane;
    if (rows != 0xf || banks != 0xf) fail("DPP's masks are not simulated");
    if (control < 0x100) return exchange(value, row + (lane & ~3) + (control >> 2 * (lane & 3) & 3));
    if (control > 0x120 && control < 0x130) return exchange(value, row + (lane + 16 - (control & 15)) % 16);
    if (control == 0x140) return exchange(value, row + 15 - lane);
    if (control == 0x141) return exchange(value, row + (lane & 8) + 7 - (lane & 7));
    if (control >> 4 == 0x16 && WAVE_SIZE == 32) return exchange(value, row + (lane ^ (control & 15)));
    fail("this DPP control is not simulated");
}

int amdgcn_ds_swizzle(int value, int pattern) {
    if (pattern >> 15) fail("only the bit-mask mode of ds_swizzle is simulated");
    const int lane = current % WAVE_SIZE;
    return exchange(value, (lane & 32) + (((lane & pattern & 31) | (pattern >> 5 & 31)) ^ pattern >> 10));
}

int amdgcn_permlanex16_i32(int, int value, unsigned low, unsigned high, bool, bool) {
    const int lane = current % WAVE_SIZE;
    return exchange(value, (~lane & 16) + ((lane & 8 ? high : low) >> 4 * (lane & 7) & 15));
}

// The upper lanes of the first register change places with the lower lanes of the second.
struct TwoRegisters { long first, second; };
static TwoRegisters swap_lanes(int first, int second, int distance) {
    const int lane = current % WAVE_SIZE, received = exchange(lane & distance ? first : second, lane ^ distance);
    return lane & distance ? TwoRegisters{received, second} : TwoRegisters{first, received};
}
TwoRegisters amdgcn_permlane16_swap(int first, int second, bool, bool) { return swap_lanes(first, second, 16); }
TwoRegisters amdgcn_permlane32_swap(int first, int second, bool, bool) { return swap_lanes(first, second, 32); }

unsigned amdgcn_perm(unsigned high, unsigned low, unsigned selectors) {
    unsigned result = 0;
    for (int byte = 0; byte < 32; byte += 8) {
        const unsigned selector = selectors >> byte & 0xff;
        if (selector > 7 && selector != 12) fail("this selector of v_perm is not simulated");
        if (selector < 8) result |= ((std::uint64_t(high) << 32 | low) >> 8 * selector & 0xff) << byte;
    }
    return result;
}

unsigned amdgcn_bitop3_i32(unsigned a, unsigned b, unsigned c, unsigned table) {
    unsigned result = 0;
    for (int row = 0; row < 8; ++row)
        result |= table >> row & 1 ? (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c) : 0;
    return result;
}

int amdgcn_mbcnt_lo(unsigned mask, int base) {
    return base + __builtin_popcount(mask & ((1ull << current % WAVE_SIZE) - 1));
}
int amdgcn_mbcnt_hi(unsigned mask, int base) {
    return base + __builtin_popcount(mask & ((1ull << current % WAVE_SIZE) - 1) >> 32);
}

float amdgcn_exp2_f32(float x) { return flushed(std::exp2(x)); }
float amdgcn_log_f32(float x) { return std::log2(flushed(x)); }
float amdgcn_rcp_f32(float x) { return flushed(1 / flushed(x)); }
float amdgcn_rsq_f32(float x) { return 1 / std::sqrt(flushed(x)); }
float amdgcn_sqrt_f32(float x) { return std::sqrt(flushed(x)); }
// As far off as the manual allows, to either side.
double amdgcn_rcp_f64(double x) { return 1 / x * (current % 2 ? 1 + 0x1p-23 : 1 - 0x1p-23); }
double amdgcn_rsq_f64(double x) { return 1 / std::sqrt(x); }
bool amdgcn_class_f32(float x, int mask) { return is_of_class(x, mask); }
int amdgcn_frexp_exp_i32_f32(float x) { return exponent_of(x); }

char __hip_fatbin;
void* __hipRegisterFatBinary(const void*) { return kernels; }
void __hipUnregisterFatBinary(void*) {}

void __hipRegisterFunction(void*, const void* handle, char*, const char* name, ...) {
    if (kernel_count == most_kernels) fail("too many kernels");
    kernels[kernel_count++] = {handle, name};
}

hipError_t __hipPushCallConfiguration(dim3 grid, dim3 block, size_t, hipStream_t stream) {
    pushed_grid = grid, pushed_block = block, pushed_stream = stream;
    return hipSuccess;
}

hipError_t __hipPopCallConfiguration(dim3* grid, dim3* block, size_t* shared, hipStream_t* stream) {
    *grid = pushed_grid, *block = pushed_block, *shared = 0, *stream = pushed_stream;
    return hipSuccess;
}

hipError_t hipLaunchKernel(const void* handle, dim3 grid, dim3 block, void** arguments, size_t shared,
                           hipStream_t stream) {
    const long groups = long(grid.x) * grid.y;
    if (groups == 0 || long(grid.x) * block.x > UINT32_MAX || grid.y > 65535) fail("HIP refuses this grid");
    if (shared > size_t(card.shared_bytes)) fail("HIP refuses this much shared memory");
    if (block.x % WAVE_SIZE || block.y * block.z * grid.z != 1) fail("this launch is not simulated");

    const Kernel* kernel = kernels;
    while (kernel->handle != handle) ++kernel;
    char symbol[1 << 14];
    std::snprintf(symbol, sizeof symbol, "device.%s", kernel->name);
    Dl_info self;
    dladdr(&simulation, &self);
    entry = reinterpret_cast<void (*)(void*)>(dlsym(dlopen(self.dli_fname, RTLD_NOW | RTLD_NOLOAD), symbol));
    if (!entry) fail("the host launches a kernel that the device side lacks");

    argument = arguments[0];
    implicit = {{grid.x, grid.y, 1}, {std::uint16_t(block.x), 1, 1}, {}, {}};
    simulation.last_kernel = kernel->name;
    simulation.last_stream = stream;
    // The order alternates, since one order could hide a race.
    const bool backwards = ++simulation.launches % 2;
    const long first = simulation.only_last_groups ? groups - simulation.only_last_groups : 0;
    for (long i = first; i < groups; ++i) {
        const long id = backwards ? groups - 1 - (i - first) : i;
        group[0] = id % grid.x, group[1] = id / grid.x;
        run_group(block.x, (id + backwards) % 2);
    }
    return hipSuccess;
}

hipError_t hipGetDevice(int* id) { return *id = 0, hipSuccess; }
hipError_t hipDeviceGetAttribute(int* value, hipDeviceAttribute_t attribute, int) {
    if (attribute == hipDeviceAttributeMultiprocessorCount) *value = card.compute_units;
    else if (attribute == hipDeviceAttributeMaxSharedMemoryPerBlock) *value = card.shared_bytes;
    else if (attribute == hipDeviceAttributeWarpSize) *value = WAVE_SIZE;
    else fail("this attribute is not simulated");
    return hipSuccess;
}

hipError_t hipMalloc(void** memory, size_t size) { return *memory = std::malloc(size), hipSuccess; }
hipError_t hipFree(void* memory) { return std::free(memory), hipSuccess; }
hipError_t hipMemcpy(void* to, const void* from, size_t size, hipMemcpyKind) {
    return std::memcpy(to, from, size), hipSuccess;
}
hipError_t hipPeekAtLastError() { return hipSuccess; }
hipError_t hipGetLastError() { return hipSuccess; }
const char* hipGetErrorString(hipError_t) { return "not simulated"; }

// ck_tile's timers refer to these.
hipError_t hipStreamSynchronize(hipStream_t) { return hipErrorNotSupported; }
hipError_t hipEventCreate(hipEvent_t*) { return hipErrorNotSupported; }
hipError_t hipEventDestroy(hipEvent_t) { return hipErrorNotSupported; }
hipError_t hipEventRecord(hipEvent_t, hipStream_t) { return hipErrorNotSupported; }
hipError_t hipEventSynchronize(hipEvent_t) { return hipErrorNotSupported; }
hipError_t hipEventElapsedTime(float*, hipEvent_t, hipEvent_t) { return hipErrorNotSupported; }

}  // extern "C"
