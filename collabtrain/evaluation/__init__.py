"""Episodes in, estimates out.

`lineups` says who sits where, `playing` plays them, and `results` sums up the episodes with `statistics`. `store` keeps
them in a folder, `finished` reads such folders back, `groups` finds a method's, and `seeds` pools them.
"""
