"""The fitted result. This file imports nothing, so `storage` can be read without JAX."""
