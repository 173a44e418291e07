"""Writes a run's whole weights, with any adapter merged in, and never holds the whole model in memory.

Each step is a `Tensors` that reads from the one before it, a tensor or a block of rows at a time:

    WeightFiles -> Dequantized -> ModelWeights -> MergedWeights -> OutputTensors -> write_shards
"""
