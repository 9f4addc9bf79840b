// A GPU on the CPU, in place of the driver: one fibre per work-item, and one workgroup at a time.
// A wave runs as far as it can before the next starts, so that a missing barrier shows.
#pragma once

#include <ucontext.h>

#include <algorithm>
#include <memory>
#include <numeric>
#include <random>
#include <vector>

namespace opdsl {
namespace sim {

inline thread_local Device device = {0, 1, 64, 64 << 10};
// 0 takes workgroups, waves and lanes in order; any other shuffles them.
inline thread_local unsigned order_seed = 0;

enum class State { ready, at_shuffle, at_barrier, done };

struct WorkItem {
    ucontext_t context;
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
          items(shape.threads),
          stacks(new char[shape.threads * stack_bytes]),
          random(order_seed) {
        for (unsigned t = 0; t < grid.threads; ++t) prepare(items[t].context, stacks.get() + t * stack_bytes);
    }

    void run() {
        running = this;
        for (const unsigned number : order(grid.blocks * grid.parts)) {
            block = number % grid.blocks;
            part = number / grid.blocks;
            // Real shared memory starts as whatever was there, and ends where it was asked to.
            shared.assign(grid.shared_bytes + guard_bytes, garbage);
            run_block();
            if (std::count(shared.end() - guard_bytes, shared.end(), garbage) != guard_bytes) {
                refuse(OPDSL_DEVICE_ERROR, "a kernel wrote past its shared memory");
            }
        }
    }

    WorkItem& current() { return items[thread]; }

    void wait(State state) {
        current().state = state;
        swapcontext(&current().context, &scheduler);
    }

    unsigned thread = 0, block = 0, part = 0;
    unsigned long long votes = 0;  // The lanes that offered anything but 0 to the latest shuffle.
    std::vector<char> shared;

private:
    static constexpr size_t stack_bytes = 256 << 10;
    static constexpr int guard_bytes = 256;
    static constexpr char garbage = 0x7b;

    static void prepare(ucontext_t& context, char* stack) {
        getcontext(&context);
        context.uc_stack.ss_sp = stack;
        context.uc_stack.ss_size = stack_bytes;
        makecontext(&context, serve, 0);
    }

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

    void run_block() {
        for (WorkItem& item : items) item.state = State::ready;
        const std::vector<unsigned> lanes = order(device.wave_size);
        for (bool is_live = true; is_live;) {
            for (const unsigned wave : order(grid.threads / device.wave_size))
                run_wave(wave * device.wave_size, lanes);
            is_live = false;
            for (WorkItem& item : items) {
                if (item.state == State::at_barrier) item.state = State::ready, is_live = true;
            }
        }
    }

    void run_wave(unsigned first, const std::vector<unsigned>& lanes) {
        for (;;) {
            unsigned shuffling = 0;
            for (const unsigned lane : lanes) {
                thread = first + lane;
                if (current().state == State::ready) swapcontext(&scheduler, &current().context);
                shuffling += current().state == State::at_shuffle;
            }
            if (shuffling == 0) return;
            if (shuffling != lanes.size())
                refuse(OPDSL_DEVICE_ERROR, "only part of a wave reached a shuffle");
            votes = 0;
            for (const unsigned lane : lanes) {
                WorkItem& item = items[first + lane];
                votes |= (item.offered ? 1ull : 0) << lane;
                item.received = items[first + (lane ^ item.mask) % lanes.size()].offered;
                item.state = State::ready;
            }
        }
    }

    void (*kernel)(const void*);
    const void* arguments;
    Grid grid;
    std::vector<WorkItem> items;
    std::unique_ptr<char[]> stacks;
    std::minstd_rand random;
    ucontext_t scheduler;
};

}  // namespace sim

int thread_index() { return sim::running->thread; }
unsigned block_index() { return sim::running->block; }
int part_index() { return sim::running->part; }
int wave_size() { return sim::device.wave_size; }
void barrier() { sim::running->wait(sim::State::at_barrier); }
char* shared_memory() { return sim::running->shared.data(); }

unsigned shuffle_xor(unsigned word, int mask) {
    sim::WorkItem& item = sim::running->current();
    item.offered = word;
    item.mask = mask;
    sim::running->wait(sim::State::at_shuffle);
    return item.received;
}

unsigned long long ballot(bool flag) {
    shuffle_xor(flag, 0);
    return sim::running->votes;
}

inline Device current_device() { return sim::device; }
inline bool can_reach(const Device&, const DLDevice& memory) { return memory.device_type == 1; }

inline void launch(const Kernel& kernel, const Grid& grid, void* arguments, void* /*stream*/) {
    const bool is_valid = grid.blocks && grid.parts && grid.parts < 65536 && grid.threads &&
                          grid.threads <= 1024 && grid.threads % sim::device.wave_size == 0 &&
                          int(grid.shared_bytes) <= sim::device.shared_bytes;
    if (!is_valid) refuse(OPDSL_DEVICE_ERROR, "a GPU would refuse this grid");
    sim::Launch(kernel.function, grid, arguments).run();
}

}  // namespace opdsl

// For the calls that this thread makes from now on. Weak, as the runtime of each prefix has one.
extern "C" OPDSL_EXPORT __attribute__((weak)) void OpdslSimulate(int compute_units, int wave_size,
                                                                 int shared_bytes, int max_blocks,
                                                                 unsigned order_seed) {
    opdsl::sim::device = {0, compute_units, wave_size, shared_bytes, max_blocks};
    opdsl::sim::order_seed = order_seed;
}
