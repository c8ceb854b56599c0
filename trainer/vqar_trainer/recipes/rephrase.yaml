description: "Plain training, with back-translations as extra samples."
batches: rephrase
