"""The Gram matrix of the terms and the response: its accumulation, merging and factorization."""
