"""OPC UA: readings in, results out."""
