"""What keeps lines running in real time: the clock, their tasks, the models folder and the counters."""
