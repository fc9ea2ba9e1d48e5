"""Who is asking and what they may do, as far as a receiver must know it too."""
