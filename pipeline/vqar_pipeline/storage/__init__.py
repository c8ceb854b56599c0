"""Whole files, locks, stamps, the shard runner, and where shards are computed."""
