"""All that reads the language of a chat."""
