"""The one path from inputs to a prediction, shared by the desk and the plant."""
