# Words that point at a detector label without being it. Plurals and verb forms match by stem.

# Another name for the thing, or a kind of it.
synonyms:
  person: >-
    man, woman, boy, girl, child, kid, baby, toddler, teenager, adult, guy, lady, gentleman, human,
    male, female, player, batter, catcher, pitcher, umpire, athlete, skier, surfer, skater,
    skateboarder, snowboarder, rider, biker, cyclist, driver, passenger, pedestrian, spectator,
    worker, chef, officer, policeman, soldier, student, bride, groom, mother, father, couple, crowd,
    family, team, he, she, him, his, her, who, someone, somebody, anyone, anybody, everyone
  bicycle: bike
  car: taxi, cab, van, suv, jeep, sedan, automobile
  motorcycle: motorbike, bike, scooter, moped
  airplane: plane, jet, aircraft, aeroplane, airliner, airline
  bus: coach, double decker
  train: locomotive, tram, trolley, subway
  truck: lorry, pickup, van, fire engine, firetruck
  boat: ship, sailboat, canoe, kayak, yacht, ferry
  traffic light: stoplight, stop light, traffic signal, street light, signal, light
  fire hydrant: hydrant
  stop sign: sign
  parking meter: meter
  bird: duck, goose, pigeon, seagull, gull, parrot, owl, swan, eagle, chicken
  cat: kitten, kitty, feline
  dog: puppy, pup, canine
  horse: pony, foal
  sheep: lamb, ram, goat
  cow: cattle, bull, calf, ox
  bear: cub
  backpack: bag, rucksack
  umbrella: parasol
  handbag: purse, bag
  tie: necktie, bow tie
  suitcase: luggage, baggage, bag
  frisbee: disc
  snowboard: board
  sports ball: ball, baseball, football, soccer, basketball, volleyball, tennis ball
  baseball bat: bat
  baseball glove: glove, mitt
  skateboard: board
  surfboard: board, surf board
  tennis racket: racket, racquet
  wine glass: glass, wine
  cup: mug, glass, coffee, tea
  bowl: dish
  sandwich: burger, hamburger, sub
  hot dog: hotdog, sausage
  donut: doughnut
  cake: cupcake
  chair: seat, stool
  couch: sofa
  potted plant: plant, houseplant, flower
  dining table: table, desk
  tv: television, monitor, screen, computer
  laptop: computer
  remote: controller, remote control, wii
  cell phone: phone, cellphone, smartphone, telephone
  oven: stove
  refrigerator: fridge, freezer
  clock: time
  teddy bear: teddy, bear, stuffed animal, toy
  hair drier: hair dryer, dryer

# A word for a whole group of labels, or for a part of one.
groups:
  animal, creature: bird, cat, dog, horse, sheep, cow, elephant, bear, zebra, giraffe
  pet: cat, dog, bird
  vehicle, transportation: bicycle, car, motorcycle, airplane, bus, train, truck, boat
  food, meal, dish: banana, apple, sandwich, orange, broccoli, carrot, hot dog, pizza, donut, cake
  fruit: banana, apple, orange
  vegetable, veggie: broccoli, carrot
  dessert, pastry: donut, cake
  drink, beverage: bottle, wine glass, cup
  utensil, silverware, cutlery: fork, knife, spoon
  furniture: chair, couch, bed, dining table, bench
  appliance: microwave, oven, toaster, refrigerator
  device, electronics: tv, laptop, mouse, remote, keyboard, cell phone
  sport, game: >-
    frisbee, skis, snowboard, sports ball, baseball bat, baseball glove, skateboard, surfboard,
    tennis racket
  tennis: tennis racket, sports ball
  baseball: baseball bat, baseball glove
  surfing: surfboard
  ? shirt, jacket, coat, dress, pants, shorts, hat, helmet, shoe, uniform, hair, beard, wear
  : person

# A question with one of these may hang on any part of the picture, so no edit is safe for it.
scene: >-
  where room weather season sky cloud sun daytime night indoors outdoors background place city country
  location setting habitat wild zoo captivity wall tree building fence shadow anything else other

# The rest is for questions made from labels.

# A detector may give one thing any of a line's labels.
confusable:
  - person, cowboy, jockey, pilot, police, referee, conductor, racer, motorcyclist, skiier, audience
  - pants, jeans, trousers, slacks, tights, overalls
  - shirt, blouse, jersey, top, sweater, hoodie, uniform
  - coat, jacket, blazer, suit
  - shoe, sneaker, boot, sandal, cleat, flip flop
  - hat, cap, beanie, visor
  - glasses, goggles, shades
  - mustache, moustache, beard, goatee, facial hair
  - building, house, church, barn, skyscraper, tower, hotel, apartment, castle, cabin, store, shop
  - street, road, roadway, highway, lane, pavement, asphalt, intersection
  - sidewalk, pavement, walkway, path, pathway, trail
  - water, ocean, sea, lake, river, pond, wave, stream, canal, surf
  - beach, shore, shoreline, sand
  - ground, grass, lawn, field, pasture, turf, dirt, soil, land, yard
  - mountain, hill, hillside, mountainside, slope, peak, cliff
  - tree, bush, shrub, hedge, plant, forest, woods, foliage, palm, leaf
  - flower, rose, bouquet
  - rock, stone, boulder, pebble
  - fence, railing, rail, barrier, barricade
  - pole, post, pillar, column
  - track, railroad, railway, rail
  - wheel, tire
  - wire, cord, cable, line, rope, string
  - lamp, light, lantern, chandelier
  - curtain, drape, blind
  - pillow, cushion
  - blanket, comforter, quilt, bedspread, bedding, sheet
  - rug, carpet, mat
  - cabinet, cupboard, dresser
  - counter, countertop
  - shelf, bookcase
  - stairs, steps, staircase, stairway
  - picture, photo, photograph, image, painting, portrait, poster, art, artwork, drawing
  - text, word, letter, writing
  - number, numeral
  - graffiti, grafitti
  - trash can, garbage can, bin, dumpster
  - faucet, tap
  - sink, basin
  - plate, dish, platter, saucer
  - pan, pot, skillet, kettle
  - bread, bun, roll, toast
  - meat, beef, ham, bacon, sausage, chicken, pepperoni
  - frosting, icing
  - broccoli, brocolli
  - sandwich, sandwhich
  - ski, skiis
  - dock, pier
# Last words of labels that take no "a" and no plural.
mass: >-
  air art artwork asparagus asphalt bacon bamboo bark bedding beef beer bread broccoli brocolli butter
  cardboard cargo cauliflower celery cement cereal cheese chocolate clay clothing coffee concrete corn
  cream dirt equipment fencing flooring foam foliage food footwear frosting fruit fur furniture garlic
  gear graffiti grafitti grass gravel ground hair ham hay icing ivy juice ketchup land lettering
  lettuce lipstick liquid luggage macaroni meat mesh milk money mud mulch mustard netting paint paper
  pasta pavement pepperoni plastic plumbing produce rain rice salt sand sauce scaffolding seafood
  seasoning seaweed silverware skin sky smoke snow soap soil soup spinach spray squash steam surf syrup
  tableware tea tennis text toast toothpaste traffic trash turf wallpaper water wine wood wool writing
# Plurals that have no singular.
plural: cattle clothes jeans pliers police scissors
not_things: >-
  N/A __background__ background black day distance foreground inside outside scene she short surfing
  view weather wild yellow
