description: "The default: row 2 with background replacement, recast wordings and consistency."
batches: rephrase
methods:
  recast: {share: 0.5}
  consistency: {weight: 1}
  adversarial: {generator: question}
  replacement: {regions: background, optional: true}
