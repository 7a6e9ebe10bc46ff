"""What a model call may cost, and what it did cost. Nothing here knows of runs; `wire` joins the two.

A `Dialect` recognises a request, which becomes a `ModelRequest`. Its `Bound` is the most that it can be billed for,
which a `Pricer` turns into a quote for each budget. The response is read into a `Receipt`, and priced in the same way.
"""
