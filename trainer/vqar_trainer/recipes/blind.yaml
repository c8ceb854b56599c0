description: "Plain training with the image hidden: what the question alone gives."
batches: random
blind: true
