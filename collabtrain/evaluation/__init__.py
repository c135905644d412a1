"""Episodes in, estimates out.

`lineups` says who sits where, `playing` plays them, and `results` sums up the episodes with `statistics`. `store` keeps
them in a folder, `finished` reads such folders back, and `seeds` pools those of several training seeds.
"""
