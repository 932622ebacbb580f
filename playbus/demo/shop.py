"""A toy shop whose tools have quirks that their names do not give away."""

import random
import re
from typing import Any


class ShopError(Exception):
    pass


class Shop:
    def __init__(self, seed: int) -> None:
        self._random = random.Random(seed)
        self._verified: set[str] = set()
        self.orders = {
            f"#{n}": {"total": self._random.randint(20, 400)} for n in self._random.sample(range(1000, 9999), 200)
        }

    def call(self, tool: str, arguments: dict[str, Any]) -> Any:
        return getattr(self, f"_{tool}")(**arguments)

    def _get_order(self, order_id: str) -> dict[str, Any]:
        if self._random.random() < 0.08:
            raise ShopError("503 Service Unavailable")
        if order_id not in self.orders:
            raise ShopError(f"order {order_id} not found")
        return {"order_id": order_id, **self.orders[order_id]}

    def _verify_customer(self, order_id: str) -> str:
        self._verified.add(order_id)
        return "verified"

    def _refund_order(self, order_id: str, amount: int) -> str:
        if order_id not in self._verified:
            raise ShopError(f"the customer of order {order_id} is not verified")
        return f"refunded {amount}"

    def _schedule_pickup(self, order_id: str, date: str) -> str:
        if not re.fullmatch(r"\d{4}-\d\d-\d\d", date):
            raise ShopError(f"cannot read the date {date}")
        return f"pickup of {order_id} on {date}"

    def _send_invoice(self, order_id: str, format: str) -> str:
        if format != "pdf":
            raise ShopError("unsupported format")
        return f"invoice for {order_id} sent"
