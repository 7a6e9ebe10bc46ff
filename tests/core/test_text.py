"""The one way in which money is written."""

from decimal import Decimal

import pytest

from autogen_policies.core.text import dollars


@pytest.mark.parametrize(
    ("usd", "text"),
    [
        (0, "$0.00"),
        (0.02, "$0.02"),
        (0.1 + 0.2, "$0.30"),
        (0.0195625, "$0.0196"),
        (Decimal("0.00125"), "$0.00125"),
        (4.5e-08, "$0.000000045"),
        (0.9996, "$1.00"),
        (1234.5, "$1,234.50"),
        (Decimal("1E+3"), "$1,000.00"),
        (-0.5, "-$0.50"),
    ],
)
def test_dollars_show_cents_and_never_round_a_cost_to_nothing(usd, text):
    assert dollars(usd) == text
