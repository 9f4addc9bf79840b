// A GPU on the CPU, in place of the driver: one fibre per work-item, and one workgroup at a time.
// A wave runs as far as it can before the next starts, so that a missing barrier shows.
#pragma once

#include <algorithm>
#include <cstring>
#include <numeric>
#include <random>
#include <vector>

#include "sim_fibre.hpp"

namespace opdsl {
namespace sim {

inline thread_local Device device = {0, 1, 64, 64 << 10};
// 0 takes workgroups, waves and lanes in order; any other shuffles them.
inline thread_local unsigned order_seed = 0;

// The bytes of a tensor or of the workspace, from the first to the last.
struct Span {
    uintptr_t first, end;
    bool is_writable;
};
// All that kernels may touch. With none, they may touch anything.
inline thread_local std::vector<Span> spans;

// What takes the launches of a call, and stands in for its memory.
struct Observer {
    virtual void launch(const void* function, const Grid& grid, const void* arguments) = 0;
    virtual void read(const char* at, void* piece, int bytes) = 0;
    virtual void write(const char* at, const void* piece, int bytes) = 0;
    virtual void add(const char* at, i64 value, int bytes) = 0;
    virtual ~Observer() = default;
};
inline thread_local Observer* observer = nullptr;

enum class State { ready, at_shuffle, at_barrier, done };

struct WorkItem {
    Fibre fibre;
    State state;
    unsigned offered, received;
    int mask;
};

class Launch;
inline thread_local Launch* running = nullptr;

class Launch {
public:
    Launch(const void* function, const Grid& shape, const void* given)
        : kernel(reinterpret_cast<void (*)(const void*)>(const_cast<void*>(function))),
          arguments(given),
          grid(shape),
          items(new WorkItem[shape.threads]),
          random(order_seed) {
        for (unsigned t = 0; t < grid.threads; ++t) items[t].fibre.start(serve, stack_number(t));
    }

    void run() {
        for (const unsigned number : order(grid.blocks * grid.parts)) run_block(number);
    }

    void run_block(u64 number) {
        running = this;
        block = unsigned(number % grid.blocks), part = unsigned(number / grid.blocks);
        // Real shared memory starts as whatever was there, and ends where it was asked to.
        shared.resize(grid.shared_bytes + guard_bytes);
        std::memset(shared.data(), garbage, shared.size());
        run_waves();
        if (std::count(shared.end() - guard_bytes, shared.end(), garbage) != guard_bytes)
            refuse(OPDSL_DEVICE_ERROR, "a kernel wrote past its shared memory");
    }

    void wait(State state) {
        current->state = state;
        current->fibre.switch_to(scheduler);
    }

    // Ends the launch from within a kernel.
    void fail(const char* message) {
        fault = message;
        wait(State::done);
    }

    void check_alignment(const char* at, int alignment) {
        if (reinterpret_cast<uintptr_t>(at) & (alignment - 1)) fail("a kernel made a misaligned access");
    }

    void check_bounds(const char* at, size_t bytes, bool is_write) {
        const uintptr_t first = reinterpret_cast<uintptr_t>(at);
        for (const Span *span = allowed; span != allowed_end; ++span) {
            if (first >= span->first && first + bytes <= span->end && (span->is_writable || !is_write)) return;
        }
        if (allowed != allowed_end)
            fail(is_write ? "a kernel wrote outside its results" : "a kernel read outside its tensors");
    }

    WorkItem* current = nullptr;
    unsigned thread = 0, block = 0, part = 0;
    u64 votes = 0;  // The lanes that offered anything but 0 to the latest shuffle.
    i64 turns = 0;  // That work-items have had so far.
    std::vector<char> shared;

private:
    static constexpr int guard_bytes = 256;
    static constexpr char garbage = 0x7b;

    // A fibre is the same work-item of every workgroup.
    static void serve() {
        for (;;) {
            running->kernel(running->arguments);
            running->wait(State::done);
        }
    }

    std::vector<unsigned> order(unsigned count) {
        std::vector<unsigned> numbers(count);
        std::iota(numbers.begin(), numbers.end(), 0);
        if (order_seed) std::shuffle(numbers.begin(), numbers.end(), random);
        return numbers;
    }

    void run_waves() {
        WorkItem *const first = items.get(), *const end = first + grid.threads;
        for (WorkItem* item = first; item != end; ++item) item->state = State::ready;
        const std::vector<unsigned> lanes = order(device.wave_size);
        for (bool is_live = true; is_live;) {
            for (const unsigned wave : order(grid.threads / device.wave_size))
                run_wave(wave * device.wave_size, lanes.data(), device.wave_size);
            is_live = false;
            for (WorkItem* item = first; item != end; ++item) {
                if (item->state == State::at_barrier) item->state = State::ready, is_live = true;
            }
        }
    }

    void run_wave(unsigned first, const unsigned* lanes, unsigned size) {
        WorkItem* const wave = items.get() + first;
        for (;; turns += size) {
            unsigned shuffling = 0;
            for (const unsigned* lane = lanes; lane != lanes + size; ++lane) {
                thread = first + *lane, current = wave + *lane;
                if (current->state == State::ready) scheduler.switch_to(current->fibre);
                if (fault) refuse(OPDSL_DEVICE_ERROR, fault);
                shuffling += current->state == State::at_shuffle;
            }
            if (shuffling == 0) break;
            if (shuffling != size) refuse(OPDSL_DEVICE_ERROR, "only part of a wave reached a shuffle");
            votes = 0;
            for (unsigned lane = 0; lane < size; ++lane) {
                WorkItem& item = wave[lane];
                votes |= u64(item.offered != 0) << lane;
                item.received = wave[(lane ^ item.mask) & (size - 1)].offered;
                item.state = State::ready;
            }
        }
        turns += size;
    }

    void (*kernel)(const void*);
    const void* arguments;
    const Span *const allowed = spans.data(), *const allowed_end = allowed + spans.size();
    Grid grid;
    std::unique_ptr<WorkItem[]> items;
    std::minstd_rand random;
    Fibre scheduler;
    const char* fault = nullptr;
};

}  // namespace sim

int thread_index() { return sim::running->thread; }
unsigned block_index() { return sim::running->block; }
int part_index() { return sim::running->part; }
int wave_size() { return sim::device.wave_size; }
void barrier() { sim::running->wait(sim::State::at_barrier); }
char* shared_memory() { return sim::running->shared.data(); }

unsigned shuffle_xor(unsigned word, int mask) {
    sim::Launch& launch = *sim::running;
    sim::WorkItem& item = *launch.current;
    item.offered = word;
    item.mask = mask;
    launch.wait(sim::State::at_shuffle);
    return item.received;
}

unsigned long long ballot(bool flag) {
    shuffle_xor(flag, 0);
    return sim::running->votes;
}

void trace_read(const char* at, void* piece, int bytes, int alignment) {
    sim::running->check_alignment(at, alignment), sim::running->check_bounds(at, bytes, false);
    if (sim::observer) sim::observer->read(at, piece, bytes);
    else std::memcpy(piece, at, bytes);
}

void trace_write(char* at, const void* piece, int bytes, int alignment) {
    sim::running->check_alignment(at, alignment), sim::running->check_bounds(at, bytes, true);
    if (sim::observer) sim::observer->write(at, piece, bytes);
    else std::memcpy(at, piece, bytes);
}

// It makes no traffic of its own.
void trace_prefetch(const char* first, unsigned bytes) {
    sim::running->check_alignment(first, 16), sim::running->check_alignment(first + bytes, 16);
    sim::running->check_bounds(first, bytes, false);
}

void trace_addition(char* at, long long value, int bytes) {
    sim::running->check_alignment(at, bytes), sim::running->check_bounds(at, bytes, true);
    if (sim::observer) sim::observer->add(at, value, bytes);
    else if (bytes == 4) *reinterpret_cast<u32*>(at) += u32(value);
    else *reinterpret_cast<u64*>(at) += u64(value);
}

inline Device current_device() { return sim::device; }
inline bool can_reach(const Device&, const DLDevice& memory) { return memory.device_type == 1; }

inline void launch(const Kernel& kernel, const Grid& grid, void* arguments, void* /*stream*/) {
    const bool is_valid = grid.blocks && grid.parts && grid.parts < 65536 && grid.threads &&
                          int(grid.threads) <= kernel.max_threads && grid.threads % sim::device.wave_size == 0 &&
                          int(grid.shared_bytes) <= sim::device.shared_bytes;
    if (!is_valid) refuse(OPDSL_DEVICE_ERROR, "a GPU would refuse this grid");
    if (sim::observer) sim::observer->launch(kernel.function, grid, arguments);
    else sim::Launch(kernel.function, grid, arguments).run();
}

}  // namespace opdsl

// For the calls that this thread makes from now on. Weak, as the runtime of each prefix has one.
extern "C" OPDSL_EXPORT __attribute__((weak)) void OpdslSimulate(int compute_units, int wave_size,
                                                                 int shared_bytes, int max_blocks,
                                                                 unsigned order_seed,
                                                                 unsigned schedule_seed) {
    opdsl::sim::device = {0, compute_units, wave_size, shared_bytes, max_blocks, schedule_seed};
    opdsl::sim::order_seed = order_seed;
}

extern "C" OPDSL_EXPORT __attribute__((weak)) void OpdslConfine(const opdsl::sim::Span* spans, int count) {
    opdsl::sim::spans.assign(spans, spans + count);
}
