"""The stages that prepare VQA data, and the artifacts they write and read."""
