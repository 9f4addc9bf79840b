"""The size of the GPU that sim stands in for."""

from attrs import frozen

from opdsl_emitters.hip.targets.library import Library


@frozen
class SimulatedGpu:
    """The limits that the planner sees."""

    compute_units: int = 8
    """Few, so that small tensors get the plans that large ones get on a real GPU."""
    shared_bytes: int = 96 << 10
    max_blocks: int = 1 << 21
    order_seed: int = 1
    """Shuffles workgroups, waves and lanes; 0 leaves them in order."""
    schedule_seed: int = 0
    """Draws one of the schedules that are possible; 0 takes the fastest."""

    def select(self, library: Library, wave_size: int) -> Library:
        """Makes it the device of this thread's next calls."""
        sizes = self.compute_units, wave_size, self.shared_bytes, self.max_blocks
        library.functions.OpdslSimulate(*sizes, self.order_seed, self.schedule_seed)
        return library
