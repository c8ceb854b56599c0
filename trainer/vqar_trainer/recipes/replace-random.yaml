description: "Row 8: row 5 with replacement of random regions."
batches: similar
methods:
  adversarial: {generator: group}
  replacement: {regions: random, share: 0.15}
