"""How ops are written: the table of custom forms that the parser shares, and the printer."""
