"""All that needs a language model's weights.

These modules import torch, so they run in a process of their own.
"""
