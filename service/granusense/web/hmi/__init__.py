"""The operator's screen: its files, and the stream that feeds it."""
