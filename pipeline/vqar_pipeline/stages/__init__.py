"""Each stage is a plain function of a workspace and a typed config."""
