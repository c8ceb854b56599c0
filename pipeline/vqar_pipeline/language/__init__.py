"""Translation, sentence similarity and word matching."""
