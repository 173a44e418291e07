"""The training loop and its parts. These modules import torch, so the app's process never imports them."""
