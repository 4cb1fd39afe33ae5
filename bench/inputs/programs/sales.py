"""A Flask service that builds a pandas report for each request, and caches some of them."""

import random
from typing import Any

import flask  # type: ignore[import-not-found, import-untyped, unused-ignore]
import numpy  # type: ignore[import-not-found, import-untyped, unused-ignore]
import pandas  # type: ignore[import-not-found, import-untyped, unused-ignore]

application = flask.Flask(__name__)
CHANCE = random.Random(1)
CACHE: dict[int, Any] = {}


def orders() -> str:
    # Most reports are short, and a few are very long.
    count = int(2000 / (CHANCE.random() + 0.01))
    numbers = numpy.random.default_rng(count)
    sales = pandas.DataFrame({"shop": numbers.integers(0, 500, count), "amount": numbers.random(count)})
    shops = pandas.DataFrame({"shop": range(500), "city": [f"city {n % 40}" for n in range(500)]})
    joined = sales.merge(shops, on="shop").sort_values("amount")
    CACHE[CHANCE.randrange(200)] = joined.head(2000).copy()
    return str(joined.groupby("city").amount.sum().to_json() + joined.head(300).to_json())


application.add_url_rule("/orders", view_func=orders)
application.add_url_rule("/health", "health", lambda: "")
