"""A model written out: as a summary or an equation for people, and as Python, C, SQL or Excel for machines."""
