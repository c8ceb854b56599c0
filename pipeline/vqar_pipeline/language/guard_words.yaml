# Word lists for the meaning guard.

# Wordings of one meaning, each under the word that stands for all. Matched by stem, longest first.
same:
  howmany: how many, what number of, what is the number of, what is the count of
  where: whereabouts, in what place, in which place, at what location
  why: for what reason, how come
  what: which
  who: whom
  behind: in back of
  infront: in front of, ahead of
  near: next to, beside, close to, nearby, alongside, adjacent to
  under: below, beneath, underneath
  above: over
  "on": on top of, atop, upon, onto
  in: inside, inside of, within, into
  outside: outdoors, outside of
  toward: towards
  left: left side, left hand side
  right: right side, right hand side
  any: some
  person: human, individual, human being
  someone: anyone, anybody, somebody
  something: anything
  everyone: everybody
  he: him, his, himself
  she: her, hers, herself
  man: guy, gentleman
  woman: lady
  child: kid
  baby: infant
  color: colour
  gray: grey
  airplane: plane, aeroplane, aircraft
  bicycle: bike
  motorcycle: motorbike
  car: automobile
  truck: lorry
  couch: sofa
  tv: television
  phone: telephone, cell phone, cellphone, mobile phone
  refrigerator: fridge
  donut: doughnut
  tie: necktie
  rock: stone
  street: road
  store: shop
  ocean: sea
  cow: cattle
  rug: carpet
  pants: trousers
  trash: garbage, rubbish
  sidewalk: pavement
  faucet: tap
  vegetable: veggie
  clothes: clothing
  object: thing, item
  big: large
  small: little
  bigger: larger
  biggest: largest
  lie: lay, lie down, lay down
  sit: seat, sit down
  start: begin
  seem: appear, appear to be, seem to be
  center: centre, middle
  happen: go on, take place
  favorite: favourite
  "0": zero
  "1": one
  "2": two
  "3": three
  "4": four
  "5": five
  "6": six
  "7": seven
  "8": eight
  "9": nine
  "10": ten
  "11": eleven
  "12": twelve
  "20": twenty
  "100": hundred

# Words that only build the sentence.
filler: >-
  a an the is are was were be been being am do does did this that these those it its they them their
  there here of please currently exactly located situated total s as have has had got
# Words that say no more than that a thing is in the picture.
seeing: >-
  see seen sees visible shown show shows showing pictured depicted displayed present
# Irregular ones; the rest end in -ed.
participle: >-
  worn held eaten ridden flown driven thrown caught taken made written hung drunk drawn broken hidden
  fed sold kept built grown done hit cut bitten beaten
# These mean something else in the singular.
plural: glasses shorts trunks spectacles arms
picture: picture image photo photograph scene pic
modal: can could may might must should shall will would
negation: not no never none nobody nothing neither nor without
preposition: in on at with to for from by about
# A question may name these anywhere: "What color is the tie?", "What is the tie's color?"
attribute: color shape size pattern brand breed material name
colour: >-
  red orange yellow green blue purple pink brown black white gray beige tan gold silver violet
side: >-
  left right top bottom front back upper lower above under behind infront near between around outside
  center up down off toward away before after background foreground
# However freely a question is reworded, it names the same of these.
sides:
  left: left leftmost leftward lefthand
  right: right rightmost rightward righthand
  under: under bottom lower lowest underside
  behind: behind back rear background beyond
  front: infront front foreground before
  near: near by closest nearest closer nearer close
  far: farthest furthest farther further
  between: between
# If each of two questions names one of these that the other does not, they ask for different things.
properties: >-
  color|shade|hue, shape, size, pattern, material, brand|maker|manufacturer|company, model, breed,
  age, gender|sex, height, width, length, weight, price|cost, flavor, year, month, season, hour,
  country|nation, city|town, continent, language, letter
