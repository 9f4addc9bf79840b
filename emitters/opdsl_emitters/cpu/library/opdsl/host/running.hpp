// Shares a stage's tiles among threads.
#pragma once

#include <exception>

#if defined(_OPENMP)
#include <omp.h>
#endif

#include "worker.hpp"

namespace opdsl {

inline int usual_thread_count() {
#if defined(_OPENMP)
    return omp_in_parallel() ? 1 : omp_get_max_threads();
#else
    return 1;
#endif
}

// Gives each thread a worker, and a run of the tasks.
template <class Work>
void share(const Tiling& tiling, int threads, i64 tasks, Work work) {
    const int runs = int(std::min(i64(threads), tasks));
    std::exception_ptr failure;
    const auto take = [&](int run) {
        Worker worker(tiling);
        const auto start = [&](i64 number) { return tasks / runs * number + std::min(number, tasks % runs); };
        work(worker, start(run), start(run + 1));
    };
    if (runs == 1) return take(0);
    // The team keeps its size, since OpenMP would stop and start threads to change it.
#if defined(_OPENMP)
#pragma omp parallel for num_threads(threads) schedule(static, 1)
#endif
    for (int run = 0; run < runs; ++run) {
        try {
            take(run);
        } catch (...) {
#if defined(_OPENMP)
#pragma omp critical
#endif
            failure = std::current_exception();
        }
    }
    if (failure) std::rethrow_exception(failure);
}

inline void take_rows(const Tiling& tiling, Worker& worker, i64 first, i64 last) {
    for (i64 repeat = 0; repeat < tiling.repeated_rows.count; ++repeat) {
        worker.move(tiling.repeated_rows, repeat);
        for (i64 rows = first; rows < last; ++rows) {
            worker.move(tiling.rows, rows);
            for (int pass = 1; pass <= tiling.stage.pass_count; ++pass) worker.reduce_rows(pass);
            for (i64 part = 0; tiling.stores_along_rows && part < tiling.part_count(); ++part)
                worker.store_part(part);
            worker.store(false);
        }
    }
}

// A thread takes whole rows, and so finds them in its cache on each pass.
inline void run_by_rows(const Tiling& tiling, int threads) {
    share(tiling, threads, tiling.rows.count,
          [&](Worker& worker, i64 first, i64 last) { take_rows(tiling, worker, first, last); });
}

// One thread has all the writes to an element, and so the last one stays.
inline void run_by_territories(const Tiling& tiling, int threads) {
    share(tiling, threads, threads, [&](Worker& worker, i64 number, i64) {
        worker.territory = {int(number), threads};
        take_rows(tiling, worker, 0, tiling.rows.count);
    });
}

// The threads share each of a few long rows, and meet after each pass.
inline void run_by_parts(const Tiling& tiling, int threads) {
    const i64 parts = tiling.part_count(), tasks = tiling.rows.count * parts;
    std::vector<std::vector<u64>> states;
    const auto state = [&](int pass, i64 task) {
        return reinterpret_cast<char*>(states[size_t(pass - 1)].data()) +
               task * Worker::state_bytes(tiling, pass);
    };
    const auto round = [&](int passes_done, i64 step, auto work) {
        share(tiling, threads, tasks / step, [&](Worker& worker, i64 first, i64 last) {
            for (i64 task = first * step; task < last * step; task += step) {
                if (task == first * step || task % parts == 0) {
                    worker.move(tiling.rows, task / parts);
                    for (int pass = 1; pass <= passes_done; ++pass)
                        worker.merge_parts(pass, state(pass, task - task % parts));
                }
                work(worker, task);
            }
        });
    };
    const int pass_count = tiling.stage.pass_count;
    for (int pass = 1; pass <= pass_count; ++pass) {
        states.emplace_back(size_t(tasks * Worker::state_bytes(tiling, pass)) / sizeof(u64));
        round(pass - 1, 1, [&](Worker& worker, i64 task) {
            worker.reduce_part(pass, task % parts);
            worker.save_part(pass, state(pass, task));
        });
    }
    if (tiling.stores_along_rows)
        round(pass_count, 1, [&](Worker& worker, i64 task) { worker.store_part(task % parts); });
    round(pass_count, parts, [](Worker& worker, i64) { worker.store(false); });
}

// Waking a thread takes as long as this many elements.
inline int useful_threads(const Tiling& tiling, int threads) {
    constexpr i64 least_elements = 16384;
    return tiling.binding.size(tiling.outer | tiling.inner) > least_elements ? threads : 1;
}

inline bool shares_rows(const Tiling& tiling, int threads) {
    const i64 rows = tiling.rows.count;
    const bool is_uneven = rows < 4 * threads && rows % threads != 0;
    return is_uneven && tiling.part_count() > 1 && !tiling.keeps_rows && !tiling.repeats;
}

inline void run_stage(const Tiling& tiling, int most_threads) {
    if (tiling.is_idle) return;
    const int threads = useful_threads(tiling, most_threads);
    if (tiling.shares_target) run_by_territories(tiling, threads);
    else if (shares_rows(tiling, threads)) run_by_parts(tiling, threads);
    else run_by_rows(tiling, threads);
}

}  // namespace opdsl
