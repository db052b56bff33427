"""Scorers: a model's logits for many candidates, without redoing what they share."""
