"""Two sides' outcomes in, findings and their words out. It reads no store and needs no SDK."""
