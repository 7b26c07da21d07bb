"""The running line. It does no I/O and reads no clock: readings and the time go in, predictions come out."""
