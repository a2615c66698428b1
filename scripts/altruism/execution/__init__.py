"""Running the simulation: the compile cache, the thread pool and cancellation."""
