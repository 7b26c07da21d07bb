"""When drying will be over: the time until a falling output is surely under its target."""
