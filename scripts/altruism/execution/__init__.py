"""Running the simulation: estimates of its cost, job sizes, threads and cancellation."""
