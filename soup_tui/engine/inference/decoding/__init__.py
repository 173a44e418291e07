"""The parts of `generation.generate`: continuous batching over our own KV cache, and a padded fallback."""
