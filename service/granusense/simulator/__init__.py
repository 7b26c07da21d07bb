"""A simulated fluid-bed granulator. It reaches the service only through OPC UA and files."""
