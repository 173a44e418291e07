"""Running a model: local weights for generation, loss, scores and embeddings, and hosted providers.

Local weights are used only in a ModelProcess. The functions that are sent to it live in modules that import
torch inside their functions, so that the parent can name them without loading torch.
"""
