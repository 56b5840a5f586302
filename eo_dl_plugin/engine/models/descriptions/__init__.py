"""Readers for what others say about a model, each giving a ``Statement`` of card fields."""
