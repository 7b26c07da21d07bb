"""Arrays in, arrays out: the mathematics, with no knowledge of files, units or plants."""
