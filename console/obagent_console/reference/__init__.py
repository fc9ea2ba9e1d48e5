"""The JSON API's reference."""
