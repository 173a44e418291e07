"""Labels for topics: their key phrases, or names that an LLM gives."""
