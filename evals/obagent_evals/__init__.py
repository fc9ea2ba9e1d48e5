"""Tells whether a change is better: verdict statistics, trials, and the console's HTTP client."""
