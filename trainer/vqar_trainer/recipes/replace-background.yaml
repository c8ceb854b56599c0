description: "Row 9: row 5 with replacement of background regions."
batches: similar
methods:
  adversarial: {generator: group}
  replacement: {regions: background}
