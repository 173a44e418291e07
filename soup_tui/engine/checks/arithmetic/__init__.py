"""Finds stated equations whose sides differ. Text is parsed, and never run as code.

`mistakes` visits each equals sign that `quick_pass` has not cleared. `sides` cuts out the arithmetic around
it from the `tokens`, and `expressions` computes that. `comparison` allows for rounding, `units` and
`shorthand`, and `assertions` says whether the text means the equation.
"""
