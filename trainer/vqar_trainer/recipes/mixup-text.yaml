description: "Row 6: row 5 with text mixup."
batches: similar
methods:
  adversarial: {generator: group}
  mixup: {blend: text}
