"""The text of an instrument file, in whichever encoding it was saved."""


def decode(content: bytes) -> str:
    from charset_normalizer import from_bytes

    # Only these, so that an odd byte in a title can never change a digit.
    match = from_bytes(content, cp_isolation=["utf_8", "utf_16", "latin_1"], threshold=10).best()
    return str(match).rstrip("\x1a")  # DOS programs mark the end of a file
