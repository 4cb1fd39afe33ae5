"""A web application with no leak. Each worker holds a table of its own."""

TABLE = b"t" * 10_000_000


def application(_environment, start):
    start("200 OK", [])
    return [TABLE[:20_000]]
