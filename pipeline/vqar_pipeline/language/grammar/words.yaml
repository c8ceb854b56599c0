# Words whose class no dictionary gives, or gives badly. A hyphen joins words that act as one.

closed:
  BE: is are was were
  DO: do does did
  HAVE: has have had
  MODAL: can could will would should might may must
  DET: >-
    the a an his her their its my your our some any each every another no several many much both all
    either
  DEM: this that these those
  QUANTIFIER: all both any some each either most many much none half
  PRON: >-
    it he she they you we i someone somebody anyone anybody everyone everybody something anything
    everything
  OBJECT: him her them me us himself herself itself themselves each-other one-another
  NUM: one two three four five six seven eight nine ten eleven twelve twenty
  PREP: >-
    in on at to for with from by about near behind under above below beside between inside outside
    over into onto around across along against through toward towards underneath beneath atop up down
    off without within during like past among after before alongside upon in-front-of next-to close-to
    on-top-of out-of in-back-of in-between inside-of outside-of ahead-of because-of due-to
    to-the-left-of to-the-right-of to-the-left-or-to-the-right-of to-the-right-or-to-the-left-of
  PLACE: >-
    here there outside inside indoors outdoors up down on off out away around together nearby
    upside-down ahead overhead forward backwards downhill uphill by today right-now now yet
  ADV: >-
    not very too so just still already ever always also quite almost often well more most less least
    probably likely currently really only mostly either both
  AND: and or but
  REL: that which who
  # What follows one of these is not analysed.
  CLAUSE: than as because if when while whether where what how why so like that
  ADJ: >-
    black-and-white long-sleeved short-sleeved likely only same other more most less enough about-to
    alone asleep awake alive inside outside
  N: one can living-room dining-room hot-dog ice-cream frisbee tv other most
  V: like
  NS: hot-dogs others ones
  # Only the grammar's rules name these.
  OTHER: of be been being whose whom how-many

# Adjectives or verbs too, but in questions about pictures mostly nouns.
nouns: >-
  light orange left right top bottom front back middle center side building ceiling painting clothing
  frosting icing topping setting bedding flooring lighting writing railing opening dressing awning
  finding plane animal object kind square glass metal plastic fruit vegetable pedestrian male female
  adult individual material signal head home game sign stone brick cardinal subject uniform surface
  part mass
adjectives: visible present vegetarian wooden male female overcast
plurals: people sheep fish deer cattle police aircraft scissors pants jeans shorts clothes
participles: cut hit set put shut spread split hurt read left
# Nouns too, but after a subject mostly verbs.
verbs: >-
  look say show need work match fit like use play wear hold read appear seem contain belong live go
  come mean make get take serve eat stand sit point fly ride feel indicate represent
# "What is the thing hanging there?" does not ask what the thing hangs.
intransitive: >-
  hanging sitting standing lying laying floating growing running walking coming going leaning resting
  sticking grazing sleeping swimming looking waiting smiling traveling shining happening
naming: called named painted colored considered
