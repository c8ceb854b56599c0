description: "Row 10: rows 6 and 9 together."
batches: similar
methods:
  adversarial: {generator: group}
  mixup: {blend: text}
  replacement: {regions: background}
