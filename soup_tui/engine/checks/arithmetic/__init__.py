"""Finds stated equations whose sides differ. Text is parsed, and never run as code.

`mistakes` visits each equals sign. `sides` cuts out the arithmetic around it from the `tokens`, `expressions`
computes it, `comparison` allows for rounding and `units`, and `assertions` says whether the text means it.
"""
