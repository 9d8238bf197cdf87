"""Serves the page of `schedlog ui`. `backend` computes the answers, and `static` draws them."""
