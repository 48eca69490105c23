"""The stored records, and the folders that hold them."""
