// Threads of control that take turns on one thread.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#if !defined(__x86_64__) || defined(OPDSL_PORTABLE_FIBRES)
#include <ucontext.h>
#endif

// Fresh pages cost more than a small launch does, so stacks are kept, and every op's library shares them.
[[gnu::visibility("default")]] inline thread_local std::vector<std::unique_ptr<char[]>> OpdslFibreStacks;

namespace opdsl::sim {

constexpr std::size_t stack_bytes = 256 << 10;

// Their ends are staggered, or they would all compete for the same few lines of the cache.
inline char* stack_number(unsigned number) {
    constexpr std::size_t line = 64, lines = 61;
    while (OpdslFibreStacks.size() <= number)
        OpdslFibreStacks.emplace_back(new char[stack_bytes + lines * line]);
    return OpdslFibreStacks[number].get() + number % lines * line;
}

#if defined(__x86_64__) && !defined(OPDSL_PORTABLE_FIBRES)

// `swapcontext` makes a system call, which would take most of the time of a reduction.
class Fibre {
public:
    // `function` must not return.
    void start(void (*function)(), char* stack) {
        void** const end = reinterpret_cast<void**>(stack + stack_bytes);
        end[-1] = nullptr, end[-2] = reinterpret_cast<void*>(function);
        top = end - 2 - saved_registers;
    }

    void switch_to(Fibre& other) { switch_stacks(&top, other.top); }

private:
    static constexpr int saved_registers = 6;

    [[gnu::naked, gnu::noinline]] static void switch_stacks(void** /*save*/, void* /*resume*/) {
        asm("push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15;"
            "mov %rsp, (%rdi); mov %rsi, %rsp;"
            "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret");
    }

    void* top = nullptr;
};

#else

class Fibre {
public:
    void start(void (*function)(), char* stack) {
        getcontext(&context);
        context.uc_stack.ss_sp = stack;
        context.uc_stack.ss_size = stack_bytes;
        makecontext(&context, function, 0);
    }

    void switch_to(Fibre& other) { swapcontext(&context, &other.context); }

private:
    ucontext_t context;
};

#endif

}  // namespace opdsl::sim
