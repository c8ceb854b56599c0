description: "Row 7: row 5 with text and image mixup."
batches: similar
methods:
  adversarial: {generator: group}
  mixup: {blend: both}
