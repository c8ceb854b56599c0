description: "Plain training."
batches: random
