"""Generated series of contractions along any axes, which the other generators seldom make.

`python -m series_fuzz --programs 2000`, in `tests`, is the long mode.
"""
