"""See exactly what your model will train on, fix it, and train it, in one terminal."""

__version__ = "0.1.0"
