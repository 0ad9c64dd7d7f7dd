import httpx
import pytest

import flowrig


@pytest.fixture
def one_step():
    """A scenario of one endpoint step, `send`, whose target is `erp`."""

    def make(arrivals=None, data=None, erp=None, top=None, **step):
        return flowrig.load(
            {
                "arrivals": arrivals or {"at": ["0s"]},
                "data": data or {},
                "steps": {
                    "send": {"type": "endpoint", "target": "erp", "url": "https://erp.example/orders"} | step
                },
                "targets": {"erp": erp or {}},
            }
            | (top or {})
        )

    return make


@pytest.fixture
def sent(one_step):
    """The request that a step with these settings sends for its first token."""

    def capture(**settings):
        seen = []
        flowrig.run(one_step(**settings), targets={"erp": lambda r: seen.append(r) or httpx.Response(200)})
        return seen[0]

    return capture
