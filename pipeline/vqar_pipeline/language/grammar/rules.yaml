# A weighted grammar of English questions. A number is a rule's cost, and the cheapest reading is
# the likeliest. Brackets mark what may be missing. Small letters are words, and the other symbols
# without rules are word classes. No rule may begin with its own symbol.

# A question's parts. What `asked` stands for belongs between `before` and `after`.
shapes:
  - {auxiliary: BE, subject: there, before: EXISTING}
  - {auxiliary: BE, subject: SUBJECT, before: PREDICATE}
  - {auxiliary: HELPER, subject: SUBJECT, before: VP}
  - {auxiliary: HAVE, subject: SUBJECT, before: PERFECT}

  - {asked: THING, auxiliary: BE, subject: SUBJECT}
  - {asked: THING, auxiliary: BE, subject: PRONOUN, after: COMPLEMENT}
  - {asked: THINGS, auxiliary: BE, subject: SUBJECT, before: GAPPED, after: (COMPLEMENT)}
  - {asked: THINGS, auxiliary: BE, subject: there, after: (DESCRIPTION)}
  - {asked: THINGS, auxiliary: HELPER, subject: SUBJECT, before: VP_GAPPED, after: (COMPLEMENT)}
  - {asked: THINGS, auxiliary: HAVE, subject: SUBJECT, before: PERFECT_GAPPED, after: (COMPLEMENT)}

  - {subject: DETERMINED, auxiliary: BE, before: (GAPPED), asked: THING}

  # What is asked for is the subject.
  - {asked: THING, auxiliary: BE, after: DESCRIPTION}
  - {asked: COUNT, auxiliary: BE, after: DESCRIPTION}
  - {asked: COUNT, auxiliary: BE, after: COMMON}
  - {asked: THINGS, after: FINITE}
  - {asked: COUNT}

  - {asked: MANNER, auxiliary: BE, subject: SUBJECT, before: (VERBAL)}
  - {asked: why, auxiliary: BE, subject: SUBJECT, before: PREDICATE}
  - {asked: CIRCUMSTANCE, auxiliary: BE, subject: there, before: EXISTING}
  - {asked: CIRCUMSTANCE, auxiliary: HELPER, subject: SUBJECT, before: VP}
  - {asked: CIRCUMSTANCE, auxiliary: HAVE, subject: SUBJECT, before: PERFECT}

rules:
  THINGS: [THING, COUNT]
  THING: [what, which, who, who PP, WHICH BARE, WHICH of NP, whose BARE, how much BARE]
  WHICH: [what, which]
  COUNT: [how-many BARE, how-many of NP, how-many]
  MANNER: [where, when, how, how ADJ, how much, how often, PREP THING, WHICH OCCASION]
  OCCASION: [way, direction, time, time of day, time of year, year, season]
  CIRCUMSTANCE: [MANNER, why]
  HELPER: [DO, MODAL]

  SUBJECT: [DETERMINED, PRONOUN, 0.8 BARE]
  PRONOUN: [PRON, 0.2 DEM]
  NP: [DETERMINED, PRONOUN, OBJECT, 0.2 BARE, 0.3 PRON ADJ]
  DETERMINED:
    - DET BARE
    - DEM BARE
    - 0.1 QUANTIFIER DET BARE
    - 0.1 QUANTIFIER DEM BARE
    - QUANTIFIER of NP
    - NUM of NP
    - 0.5 NUM
    - more than NUM BARE
  BARE: [NOMINAL (MODIFIERS), 0.2 NOMINAL (MODIFIERS) AND NP]
  NOMINAL: [N, NS, ATTRIBUTE NOMINAL]
  ATTRIBUTE: [ADJ, NUM, POSSESSIVE, 0.3 N, 1 NS, 0.6 ING, 0.3 ED, 0.2 ADV ADJ, 0.1 ADJ AND ADJ]
  MODIFIERS: [MODIFIER (MODIFIERS)]
  MODIFIER:
    - of NP
    - 0.4 PP
    - 0.5 here
    - 0.8 ING OBJECTS
    - 1.6 ING
    - 0.8 ED COMPLEMENT
    - 1.2 ED
    - 0.8 being ED (COMPLEMENT)
    - 0.9 ADJ PP
    - 0.1 REL BE PREDICATE
    - 0.2 REL FINITE
    - 0.2 REL SUBJECT CLAUSE_GAPPED
    - 1 SUBJECT CLAUSE_GAPPED
  CLAUSE_GAPPED: [BE GAPPED, VS (PREP), 0.3 V (PREP), HAVE]
  PP: [PREP NP, 0.5 PREP AND PREP NP, 0.5 PREP PREP NP]

  EXISTING: [NP, 0.2 NP DESCRIPTION, 0.3 ADV NP]
  PREDICATE: [DESCRIPTION, 0.1 (ADV) DETERMINED (COMPLEMENT), COMMON]
  COMMON: [1 BARE]
  DESCRIPTION: [STATE, 0.1 STATE AND PREDICATE, STATE or not]
  STATE:
    - VERBAL
    - ADJ (COMPLEMENT)
    - 0.3 ADJ ADJ
    - 0.3 ADJ ED
    - about-to VP
    - 0.1 PP (COMPLEMENT)
    - 0.3 PLACE (COMPLEMENT)
    - 0.1 ADV STATE
  VERBAL: [ING (OBJECTS), ED (COMPLEMENT), being ED (COMPLEMENT)]
  OBJECTS: [NP (COMPLEMENT), COMPLEMENT, 0.2 (ADV) ADJ (COMPLEMENT), 0.5 PLACE NP, 1.2 NP NP, 1.2 NP ADJ]
  COMPLEMENT:
    - 0.3 PP (COMPLEMENT)
    - 0.2 to VP
    - 0.3 PLACE (COMPLEMENT)
    - 0.6 ADV (COMPLEMENT)
    - 0.4 of NP (COMPLEMENT)
    - 0.8 CLAUSE REST
  REST: [0.05 ANY (REST)]

  VP:
    - V (OBJECTS)
    - 0.4 V DESCRIPTION
    - be PREDICATE
    - have OBJECTS
    - have PERFECT
    - do (OBJECTS)
    - 0.1 ADV VP
  PERFECT: [ED (OBJECTS), been PREDICATE, had NP, 0.1 ADV PERFECT]
  FINITE:
    - VS OBJECTS
    - 0.4 VS DESCRIPTION
    - 0.4 PAST OBJECTS
    - 0.6 V OBJECTS
    - 1.5 VS
    - HAVE NP (COMPLEMENT)
    - HAVE PERFECT
    - MODAL VP
    - DO not VP
  STRANDED: [PREP, of, 0.3 PLACE PREP, 0.5 NP PREP]
  GAPPED:
    - TRANSITIVE
    - NAMING
    - 0.2 PREP
    - ING STRANDED
    - ED STRANDED
    - 0.4 ADJ PREP
    - 0.4 (ADJ) of
    - 0.6 DET NOMINAL of
    - being ED (STRANDED)
    - about-to VP_GAPPED
    - ING to VP_GAPPED
    - 0.2 ED to VP_GAPPED
    - 0.2 ADJ to VP_GAPPED
    - 0.1 ADV GAPPED
  VP_GAPPED: [V (STRANDED), have (STRANDED), do, be (GAPPED), V to VP_GAPPED, 0.1 ADV VP_GAPPED]
  PERFECT_GAPPED: [ED (STRANDED), been GAPPED]
