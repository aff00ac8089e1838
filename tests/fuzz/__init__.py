"""The schedule fuzzer: random directives on random programs must never change a bit.

cd tests && python -m fuzz --schedules 10000
"""
