"""The Python interface, whose names `altruism` exports."""
