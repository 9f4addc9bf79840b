// Runs chosen workgroups of a call on tensors that do not exist, and lists each access that they make.
#pragma once

#include <string>
#include <unordered_map>

// The addresses from `start` to the next region's.
struct OpdslRegion {
    opdsl::u64 start;
    opdsl::u64 origin;  // It holds `values` over and over, from here on in both directions.
    const char* values;
    opdsl::i64 value_bytes;
    bool keeps_writes;
};

struct OpdslAccess {
    enum Kind : opdsl::u8 { read, write, add };
    opdsl::u64 address;
    opdsl::u32 region;  // The workspace follows those that were given.
    opdsl::u16 thread;
    opdsl::u8 bytes;
    Kind kind;
};

struct OpdslWorkgroup {
    const OpdslAccess* accesses;
    opdsl::i64 count, turns;
};

namespace opdsl::sim {

class Region {
public:
    explicit Region(const OpdslRegion& given) : described(given) {}

    u64 start() const { return described.start; }

    void read(u64 address, char* piece, int bytes) const {
        const std::string& sample = samples[bytes >= 8].empty() ? samples[bytes < 8] : samples[bytes >= 8];
        const char* const values = described.values ? described.values : sample.data();
        const i64 size = described.values ? described.value_bytes : sample.size();
        i64 at = size ? (i64(address - described.origin) % size + size) % size : 0;
        for (int i = 0; i < bytes; ++i, at = at + 1 < size ? at + 1 : 0) piece[i] = size ? values[at] : 0;
        const Line* line = nullptr;
        for (int i = 0; i < (lines.empty() ? 0 : bytes); ++i, ++address) {
            if (i == 0 || address % line_bytes == 0) line = find(address);
            const size_t within = address % line_bytes;
            if (line && line->written >> within & 1) piece[i] = line->bytes[within];
        }
    }

    void write(u64 address, const char* piece, int bytes) {
        if (!described.keeps_writes) return;
        std::string& sample = samples[bytes >= 8];
        if (sample.size() < sample_bytes) sample.append(piece, bytes);
        Line* line = nullptr;
        for (int i = 0; i < bytes; ++i, ++address) {
            if (i == 0 || address % line_bytes == 0) line = &lines[address / line_bytes];
            line->written |= u64(1) << address % line_bytes;
            line->bytes[address % line_bytes] = piece[i];
        }
    }

private:
    static constexpr size_t line_bytes = 64, sample_bytes = 1 << 20;

    struct Line {
        u64 written;
        char bytes[line_bytes];
    };

    const Line* find(u64 address) const {
        const auto found = lines.find(address / line_bytes);
        return found == lines.end() ? nullptr : &found->second;
    }

    OpdslRegion described;
    std::unordered_map<u64, Line> lines;
    // What a workgroup that was left out would have written is taken to be like what the others wrote. Narrow
    // and wide writes are kept apart, since a sort has both counts and entries.
    std::string samples[2];
};

class Trace : public Observer {
public:
    // The regions are in order, and the last ends at the workspace.
    void record(const Call& call, char* workspace, const OpdslRegion* given, int count) {
        regions = std::vector<Region>(given, given + count);
        tensor_count = count;
        const Binding binding(call, workspace);
        const auto add_region = [&](u64 at) { regions.emplace_back(OpdslRegion{at, at, {}, 0, true}); };
        for (int t = 0; t < binding.instance.temporary_count; ++t) {
            const Memory& place = binding.memory[call.op.tensor_count + t];
            if (place.is_present && !place.is_borrowed) add_region(place.address);
        }
        add_region(binding.scratch);
        const Observing observing(this);
        plan_call(binding, [&](const Plan& plan) { start(plan, nullptr); });
    }

    OpdslWorkgroup run(int launch, u64 workgroup, size_t most) {
        const Observing observing(this);
        const Recorded& chosen = launches[launch];
        accesses.clear(), most_accesses = most;
        Launch one(chosen.function, chosen.grid, chosen.arguments);
        one.run_block(workgroup);
        return {accesses.data(), i64(accesses.size()), one.turns};
    }

    Grid grid(size_t launch) const { return launch < launches.size() ? launches[launch].grid : Grid{}; }

    bool has_overflowed() const { return accesses.size() > most_accesses; }

private:
    struct Recorded {
        const void* function;
        Grid grid;
        alignas(16) char arguments[max_argument_bytes];
    };

    struct Observing {
        explicit Observing(Observer* chosen) { observer = chosen; }
        ~Observing() { observer = nullptr; }
    };

    void launch(const void* function, const Grid& grid, const void* arguments) override {
        launches.push_back({function, grid, {}});
        std::memcpy(launches.back().arguments, arguments, max_argument_bytes);
    }

    void read(const char* at, void* piece, int bytes) override {
        note(at, bytes, OpdslAccess::read).read(reinterpret_cast<u64>(at), static_cast<char*>(piece), bytes);
    }

    void write(const char* at, const void* piece, int bytes) override {
        Region& region = note(at, bytes, OpdslAccess::write);
        region.write(reinterpret_cast<u64>(at), static_cast<const char*>(piece), bytes);
    }

    void add(const char* at, i64 value, int bytes) override {
        Region& region = note(at, bytes, OpdslAccess::add);
        u64 sum = 0;
        region.read(reinterpret_cast<u64>(at), reinterpret_cast<char*>(&sum), bytes);
        sum += u64(value);
        region.write(reinterpret_cast<u64>(at), reinterpret_cast<const char*>(&sum), bytes);
    }

    Region& note(const char* at, int bytes, OpdslAccess::Kind kind) {
        const u64 address = reinterpret_cast<u64>(at);
        Region* const first = regions.data();
        u32 number = u32(regions.size() - 1);
        while (number > 0 && address < first[number].start()) --number;
        accesses.push_back({address, std::min(number, tensor_count), u16(running->thread), u8(bytes), kind});
        if (has_overflowed()) running->fail("a workgroup makes too many accesses to list");
        return first[number];
    }

    std::vector<Region> regions;
    u32 tensor_count = 0;
    std::vector<Recorded> launches;
    std::vector<OpdslAccess> accesses;
    size_t most_accesses = 0;
};

inline thread_local std::unique_ptr<Trace> trace;

}  // namespace opdsl::sim

extern "C" {

// The other three functions then speak of this call.
OPDSL_EXPORT int OpdslTrace(const OpdslArguments* given, char* workspace, const OpdslRegion* regions,
                            int count, OpdslError* error) {
    opdsl::sim::trace = std::make_unique<opdsl::sim::Trace>();
    const opdsl::Call call = given->call();
    return opdsl::guarded(call, error, [&] { opdsl::sim::trace->record(call, workspace, regions, count); });
}

// It is empty past the last launch.
OPDSL_EXPORT void OpdslTracedGrid(int launch, opdsl::Grid* grid) { *grid = opdsl::sim::trace->grid(launch); }

// A workgroup that makes more than `most` accesses is stopped, and gets a count of -1.
OPDSL_EXPORT int OpdslTraceWorkgroup(const OpdslArguments* given, int launch, opdsl::u64 workgroup,
                                     size_t most, OpdslWorkgroup* found, OpdslError* error) {
    opdsl::sim::Trace& trace = *opdsl::sim::trace;
    found->count = -1;
    const int status =
        opdsl::guarded(given->call(), error, [&] { *found = trace.run(launch, workgroup, most); });
    return trace.has_overflowed() ? OPDSL_OK : status;
}

OPDSL_EXPORT void OpdslEndTrace() { opdsl::sim::trace.reset(); }
}
