"""Prices, token counts, holds and ledgers."""
