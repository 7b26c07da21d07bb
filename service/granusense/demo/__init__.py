"""A simulated plant and the service, together. Everything in it is simulated."""
