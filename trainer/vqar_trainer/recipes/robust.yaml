description: "The default: row 2 with background replacement."
batches: rephrase
methods:
  adversarial: {generator: question}
  replacement: {regions: background, optional: true}
