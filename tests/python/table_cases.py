"""Small generated tables, and what the default sweep makes of them."""

import csv
import datetime
import json
import random

from program import call

QUICK = ["--device=cpu", "--set=run_cap=4", "--set=epochs=25", "--set=data.folds=1", "--set=ensemble.size=2"]


def write_table(header, make_row, rows=300, name="table.csv", seed=0):
    """`make_row` gets a generator and the row's number."""
    draw = random.Random(seed)
    with open(name, "w", newline="") as file:
        csv.writer(file).writerows([header.split(","), *(make_row(draw, row) for row in range(rows))])


def day(number):
    return datetime.date(2023, 1, 1) + datetime.timedelta(number)


def house(draw, row):
    area, colour, garden = draw.randint(40, 200), draw.choice(["red", "blue", "grey"]), draw.random() < 0.5
    price = 1000 * area + 20_000 * garden + 15_000 * (colour == "red") + round(draw.gauss(0, 5000))
    return [row + 1, area, colour, round(draw.uniform(0, 3), 2), garden, day(draw.randrange(365)), price]


HOUSE = "id,area,colour,distance,garden,sold,price"


def plan(*flags, table="table.csv"):
    """What became of each column, by name, and all that was said."""
    done = call("plan", table, "--target=y", "--json", "--device=cpu", *flags)
    return {column["name"]: column for column in json.loads(done.stdout)["columns"]}, done.stderr


def run(*flags, table="table.csv", target="y"):
    """The winner's test scores, and all that was said."""
    said = call("run", table, f"--target={target}", *QUICK, *flags).stderr
    return json.loads(call("leaderboard", "--json").stdout)[0]["test"], said


def predictions(table, *flags):
    done = call("predict", table, *flags)
    return list(csv.DictReader(done.stdout.splitlines())), done.stderr
