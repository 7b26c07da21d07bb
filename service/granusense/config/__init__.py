"""The service configuration file."""
