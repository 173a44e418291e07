"""The parts of `data ask`: a question, the text of a row, the model's answers, and their cache."""
