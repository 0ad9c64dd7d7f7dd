# A nightly export sends 400 messages at once to an API that takes 20 a second. With one fixed
# delay they all come back together, wave after wave, and only 20 get through each time.
# Spread the waves out and none is lost:
#   flowrig run scenarios/retry-storm.yaml --set steps.export.actions.429.jitter=full \
#     --set steps.export.actions.429.backoff=2
arrivals: {at: [0s], size: 400}

steps:
  export:
    type: endpoint
    target: shop
    actions:
      200-299: success
      429: {action: retry, retries: 5, delay: 5s}

targets:
  shop:
    latency: 100ms
    rate_limit: {limit: 20, per: 1s}

expect:
  - errored == 0 (known failure) # six waves of 20 get through, and 280 do not
