"""regiond against the real programs that use what it makes."""
