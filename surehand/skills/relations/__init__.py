"""Where a held object can be set down, how it gets there, and whether it arrived.

Each kind of destination is a `Site` in its own file, and `prospect.py` says which kind a goal has. The other files
serve all kinds: `survey` measures a site, `spots` chooses where to stand, `route` plans the motion, `delivery` carries
it out, and `arrival` judges the result. `ahead` works while the arm moves, and `table` puts an object back or aside.
"""
