"""Ordinary descriptions of what cameras see. A query is judged against how well these fit the same frames."""

from itertools import product


def _list(text: str) -> list[str]:
    return [" ".join(item.split()) for item in text.split(",")]


COLOURS = _list("black, white, grey, red, blue, green, yellow, orange, pink, purple, brown")
PEOPLE = _list("man, woman, person")
CLOTHES = _list("shirt, t-shirt, jacket, coat, sweater, hoodie, hat, uniform")
VEHICLES = _list("car, van, truck, bus, motorbike")
KINDS_OF_PEOPLE = _list(
    """a man, a woman, a person, a child, a boy, a girl, a baby, an old man, an old woman, a young man,
    a young woman, two people, two men, two women, three people, a man and a woman, a group of people,
    a crowd, a family, children, a worker, a police officer, a soldier, a doctor, a cook, a customer,
    a cashier, a courier, a cleaner, a guard, a student, a teacher, a reporter, an athlete, a singer,
    a hand, a face, a man with a beard, a bald man, a man with glasses, a woman with glasses,
    a woman with long hair, a woman with short hair, a blonde woman, a woman with dark hair,
    a man in a suit, a woman in a dress, a person in shorts, a person in jeans, a person in a helmet,
    a person in a mask"""
)
ACTORS = _list("a man is, a woman is, a person is, people are")
ACTIONS = _list(
    """walking, running, standing, sitting, lying down, bending over, falling, waiting, talking, laughing,
    eating, drinking, cooking, cleaning, working, reading, writing, shopping, paying, dancing, singing,
    fighting, exercising, swimming, driving, cycling, playing a game, playing music, playing a sport,
    using a phone, using a computer, opening a door, climbing stairs, crossing a street, carrying a bag,
    carrying a box, holding something, pointing, waving, looking at the camera, giving a speech,
    being interviewed, showing something, repairing something, sitting at a table, standing in a room,
    standing outside, performing on a stage, explaining something, walking away"""
)
THINGS = _list(
    """dog, cat, bird, horse, cow, sheep, deer, fox, bear, rat, monkey, fish, insect, snake, elephant, lion,
    car, van, truck, bus, motorbike, bicycle, scooter, tractor, forklift, train, boat, plane, taxi, pram,
    wheelchair, trolley, box, parcel, bag, backpack, suitcase, umbrella, bottle, cup, can, plate, bowl, pan,
    knife, gun, phone, laptop, screen, book, ball, toy, doll, guitar, tool, ladder, machine, engine, table,
    chair, sofa, bed, shelf, desk, counter, door, window, gate, fence, wall, floor, lamp, bin, sign, flag,
    plant, tree, flower, cake, sandwich, apple, banana, coin, key, shoe, sheet of paper, building, house"""
)
CARRIED = _list(
    "bag, box, bottle, cup, phone, book, tool, ball, microphone, stick, umbrella, baby, toy, knife"
)
PLACES = _list(
    """room, office, corridor, lobby, kitchen, bedroom, living room, bathroom, classroom, shop, supermarket,
    restaurant, bar, warehouse, factory, garage, workshop, gym, hospital, station, staircase, lift, street,
    road, motorway, crossing, car park, pavement, driveway, porch, yard, garden, park, field, farm, forest,
    beach, river, mountain, city, building site, stadium, stage, studio, playground, market"""
)
FOOTAGE = _list(
    """security camera footage, a black and white picture, a blurry picture, a dark picture,
    a view from above, a close-up, a night scene, a sunny day, rain, snow, fog, fire, smoke, water, grass,
    the sky, asphalt, a shadow, a plain background, text on a screen, a logo, a map, a diagram,
    a slide show, a website, a cartoon, an animated film, cartoon characters are talking, a video game,
    someone is playing a video game, a scene from a film, a film trailer, a television show, a talk show,
    a talent show, a music video, a band is playing, a concert, a news report, a news anchor,
    an advertisement, a cooking show, food in a pan, a dish of food, ingredients are mixed in a bowl,
    a football match, a basketball game, a baseball game, a tennis match, a wrestling match, a race,
    a car review, a car is driving on a road, traffic, parked cars, a fashion show, a make-up tutorial,
    a craft tutorial, a lecture, a political debate, a wedding, a party, a documentary about animals,
    a landscape, outer space, products on a shelf"""
)
POSTURES = _list("standing, sitting, lying down")
COUNTS = _list("one, two, three, four, many")
COUNTED = _list("person/people, car/cars, box/boxes, bottle/bottles, dog/dogs, chair/chairs")


def _a(words: str) -> str:
    return f"{'an' if words[0] in 'aeiou' else 'a'} {words}"


def contrasts() -> list[list[list[str]]]:
    """For colour, gender, number and posture: lists of phrases that differ only in that."""
    dressed = [
        [[f"a {who} in {_a(f'{hue} {what}')}" for hue in COLOURS] for who in PEOPLE[:2]] for what in CLOTHES
    ]
    colours = [frame for pair in dressed for frame in pair]
    colours += [[f"a {who} dressed in {hue}" for hue in COLOURS] for who in PEOPLE]
    colours += [[_a(f"{hue} {what}") for hue in COLOURS] for what in VEHICLES]
    genders = [list(both) for men, women in dressed for both in zip(men, women, strict=True)]
    genders += [[f"{who} {doing}" for who in ACTORS[:2]] for doing in ACTIONS]
    numbers = [[f"{count} {what.split('/')[count != 'one']}" for count in COUNTS] for what in COUNTED]
    postures = [[f"{who} {posture}" for posture in POSTURES] for who in ACTORS]
    return [colours, genders, numbers, postures]


def bank() -> list[str]:
    phrases = [*KINDS_OF_PEOPLE, *FOOTAGE, *map(_a, THINGS)]
    phrases += [phrase for group in contrasts() for frame in group for phrase in frame]
    phrases += [f"{who} {doing}" for who, doing in product(ACTORS, ACTIONS)]
    phrases += [f"a person holding {_a(what)}" for what in CARRIED]
    for place in PLACES:
        phrases += [_a(place), f"an empty {place}", f"a person in {_a(place)}", f"people in {_a(place)}"]
    return list(dict.fromkeys(phrases))
