"""Export, import, deletion and rebuilding."""
