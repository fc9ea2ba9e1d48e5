"""What every page shares: templates, addresses, languages, formats, headers and error pages."""
