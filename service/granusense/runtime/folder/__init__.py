"""A folder into which an instrument saves its spectra, as a live source."""
