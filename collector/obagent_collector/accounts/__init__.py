"""Keys, roles and project ownership: the part of access control that receivers need too."""
