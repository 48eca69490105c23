"""An engine holds a loaded network and its tokenizer, and runs batches through them."""
