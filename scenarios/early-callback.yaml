# A payment provider often calls back before the order has begun to wait for it. The receive
# step keeps nothing for later: it answers 400, and a caller that does not retry leaves a paid order
# to expire. The traffic is synthetic. See what the caller's retries are worth:
#   flowrig run scenarios/early-callback.yaml --set 'steps.paid.callbacks.actions={200: success}'
arrivals: {poisson: 300/h, for: 4h}

steps:
  charge: {type: endpoint, target: payments}
  book: # the race: bookkeeping between the request and the wait
    type: delay
    duration: {uniform: [500ms, 3s]}
  paid:
    type: receive
    deadline: 1h
    callbacks:
      - from: charge
        after: {lognormal: {median: 3s, p95: 20s}}
        actions:
          200: success
          400: {action: retry, retries: 10, delay: 500ms} # 5 s in all: longer than `book` takes

targets:
  payments:
    latency: {lognormal: {median: 300ms, p95: 1s}}

expect:
  - expired == 0
