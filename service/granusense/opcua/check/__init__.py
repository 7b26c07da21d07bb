"""Compares a configuration with the plant and the models, by the service's own rules. It only reads."""
